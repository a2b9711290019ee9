"""MFP3D: a point cloud and a masked photo."""
