"""Clouds and masks that a dataset does not have: estimated depth, meshes and outlines of the food."""
