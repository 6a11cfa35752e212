"""Host software: the bus protocol, the processor model and the firmware."""
