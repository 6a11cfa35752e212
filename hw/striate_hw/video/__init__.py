"""Self-contained AXI4-Stream video cores, and the shell that they share."""
