"""Number formats, tables, the register map, the float reference and the integer models."""
