"""The starters' network: which food lies where, and how many grams. Nutrients follow from USDA's table."""
