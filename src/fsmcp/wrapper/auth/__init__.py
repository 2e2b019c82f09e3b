"""Turns bearer tokens into callers."""
