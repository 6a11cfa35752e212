"""Pipelines, delays and buffers for streams."""
