"""Every change to a file goes through here, which is what makes it atomic, durable and undoable."""
