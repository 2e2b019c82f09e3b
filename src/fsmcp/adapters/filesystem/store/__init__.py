"""Where files are kept. `api` and `transaction` are the interface, and each subfolder is one kind of store."""
