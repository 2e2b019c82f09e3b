"""What was changed, by whom, and how to take it back. It is written once, for every store."""
