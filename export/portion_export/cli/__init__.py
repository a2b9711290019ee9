"""Commands: thin shells over the public functions."""
