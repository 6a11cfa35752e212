"""The ECP5's block RAM with its output register, which Yosys does not infer.

Without that register, a read takes almost 6 ns, which limits the clock to about 125 MHz.
"""

from amaranth import C, Cat, ClockSignal, Instance, Module, Value

_ADDRESS_PIN_COUNT = 14
_DATA_PIN_COUNT = 18
_BYTE_WIDTH = 9
_MAX_WIDE_ADDRESS_WIDTH = 10
"""A block holds 1,024 words of 18 bits, or 2,048 words of 9 bits."""


def _connect_pins(prefix: str, value: Value, pin_count: int) -> dict[str, Value]:
    """Return the connections of `pin_count` input pins to `value`, extended with zeros."""
    bits = Cat(value, C(0, pin_count - len(value)))
    return {f"i_{prefix}{index}": bit for index, bit in enumerate(bits)}


def make_registered_ram(
    write_enable: Value,
    write_address: Value,
    write_data: Value,
    read_address: Value,
    read_data: Value,
) -> Module:
    """Return as many DP16KDs as the word's width needs. Port A writes, and port B reads."""
    is_wide = len(write_address) <= _MAX_WIDE_ADDRESS_WIDTH
    block_width = _DATA_PIN_COUNT if is_wide else _BYTE_WIDTH
    # The word address starts at this pin. In the 18-bit mode, the two lowest pins enable the bytes.
    address_shift = block_width.bit_length() - 1
    write_pins = Cat(C(0b11 if is_wide else 0, address_shift), write_address)
    read_pins = Cat(C(0, address_shift), read_address)
    port_settings = {
        "p_DATA_WIDTH_{}": block_width,
        "p_REGMODE_{}": "OUTREG",
        "p_WRITEMODE_{}": "NORMAL",
        "p_CSDECODE_{}": "0b000",
        "i_CLK{}": ClockSignal(),
        "i_CE{}": 1,
        "i_OCE{}": 1,
        "i_RST{}": 0,
        "i_CS{}0": 0,
        "i_CS{}1": 0,
        "i_CS{}2": 0,
    }

    m = Module()
    for index, offset in enumerate(range(0, len(write_data), block_width)):
        bits = slice(offset, offset + block_width)
        m.submodules[f"block_{index}"] = Instance(
            "DP16KD",
            **{name.format(port): value for name, value in port_settings.items() for port in "AB"},
            i_WEA=write_enable,
            i_WEB=0,
            **_connect_pins("ADA", write_pins, _ADDRESS_PIN_COUNT),
            **_connect_pins("ADB", read_pins, _ADDRESS_PIN_COUNT),
            **_connect_pins("DIA", write_data[bits], _DATA_PIN_COUNT),
            **_connect_pins("DIB", C(0, 0), _DATA_PIN_COUNT),
            **{f"o_DOB{pin}": bit for pin, bit in enumerate(read_data[bits])},
        )
    return m
