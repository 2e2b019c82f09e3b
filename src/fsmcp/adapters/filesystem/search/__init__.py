"""Finding files and text across a tree."""
