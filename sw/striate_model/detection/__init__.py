"""The integer model of the detector, which finds every object in a frame."""
