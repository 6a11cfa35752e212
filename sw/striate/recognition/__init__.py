"""Enrolling and recognising: galleries, the two presets' methods, and their results."""
