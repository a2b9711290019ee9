"""The `foodmap` recipe, which the starters are made with."""
