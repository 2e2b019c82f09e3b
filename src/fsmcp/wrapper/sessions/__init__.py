"""Sessions as plain data, and the stores that keep them."""
