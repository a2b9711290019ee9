"""Photos, colour, whole-or-absent files, caches and the console."""
