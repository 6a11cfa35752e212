"""Exports for other designs: cores with their drivers and testbenches, and data for them."""
