"""Drawings, charts and self-contained HTML reports."""
