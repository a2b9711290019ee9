"""The `mobile` recipe: a small CNN for phones, distilled from a ViT."""
