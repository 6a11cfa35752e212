"""Running external programs, and distributing tasks among processes."""
