"""GeoPortion: grams for each food that is named."""
