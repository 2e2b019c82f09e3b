"""The store on a POSIX volume. It is the only code that touches the disk, and `committer` states its invariants."""
