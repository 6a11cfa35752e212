"""The cores of the `robust` recogniser, one module per core."""
