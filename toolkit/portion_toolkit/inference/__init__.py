"""From a model and photos to answers, and how good they are."""
