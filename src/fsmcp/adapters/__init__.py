"""The adapters that come with fsmcp."""
