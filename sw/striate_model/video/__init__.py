"""The integer models and the register maps of the AXI4-Stream video cores."""
