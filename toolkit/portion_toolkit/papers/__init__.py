"""The published methods, each with its model and its recipe."""
