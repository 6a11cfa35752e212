"""The detector, which finds every object in a frame."""
