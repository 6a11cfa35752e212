"""Bit-exact integer models of the pathway's cores, one module per core."""
