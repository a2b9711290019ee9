"""A trained model on disk: its card, its weights and its run folder."""
