"""Pure functions on text: encodings, edits, diffs, patterns and documents."""
