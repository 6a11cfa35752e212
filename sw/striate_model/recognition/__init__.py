"""Bit-exact integer models of the `robust` recogniser, one module per core."""
