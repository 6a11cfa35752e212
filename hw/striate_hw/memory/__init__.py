"""RAMs, their ports, and the multiplexers of the RAMs that the subsystems share."""
