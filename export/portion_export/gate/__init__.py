"""The gate: an exported file against the float model, and the report of it."""
