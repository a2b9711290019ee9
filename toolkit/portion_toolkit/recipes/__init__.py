"""What each recipe is, and the table of them. Nothing here loads torch, so that `--help` can read it."""
