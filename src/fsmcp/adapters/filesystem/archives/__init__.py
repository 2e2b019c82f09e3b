"""Zip and tar, made and unpacked as streams."""
