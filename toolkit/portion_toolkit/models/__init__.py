"""Networks, as plain modules with no I/O."""
