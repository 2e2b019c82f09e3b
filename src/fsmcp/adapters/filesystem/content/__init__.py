"""What a file holds, as text: whatever its encoding, size or format."""
