"""The decoder for the registers in `striate_model.camera.registers`."""

from striate_model.camera.registers import REGISTERS

from ..bus.register_decoder import RegisterDecoder


class PeripheralRegisters(RegisterDecoder):
    """Decodes the CPU's accesses to its peripherals, with a latency of 1 cycle and no errors.

    Members
    -------
    bus : In(PERIPHERAL_BUS)
    one per register
        As in RegisterFile.
    """

    def __init__(self) -> None:
        super().__init__(REGISTERS)
