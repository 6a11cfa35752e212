"""Implementations of the Backend protocol: the RTL, the integer model and the float reference."""
