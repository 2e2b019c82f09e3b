"""The file tools, their confinement and their history. It knows nothing of transports or of where sessions live."""
