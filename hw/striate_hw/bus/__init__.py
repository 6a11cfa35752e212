"""External interfaces: AXI4-Lite and the register file, the UART bridge, and video input."""
