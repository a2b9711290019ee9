"""Augmentation: changes of light and view, and whole scenes with exact labels."""
