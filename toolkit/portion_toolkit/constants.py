"""Defaults that both the recipes' settings and the code under them need. Importing them loads no NumPy."""

POINTS = 1024  # in every point cloud
ZOEDEPTH = "Intel/zoedepth-nyu-kitti"
