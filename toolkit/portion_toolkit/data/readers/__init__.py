"""One reader for each layout of dataset."""
