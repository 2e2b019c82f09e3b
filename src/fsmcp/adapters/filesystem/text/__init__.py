"""Pure functions on text: encodings, edits, diffs and patterns."""
