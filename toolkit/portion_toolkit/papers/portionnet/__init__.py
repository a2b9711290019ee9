"""PortionNet: image encoders, and an adapter that stands in for a point cloud."""
