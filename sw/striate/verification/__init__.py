"""Checking a backend against the integer model and the float reference."""
