"""The scenario file, its validation, and what follows from it."""
