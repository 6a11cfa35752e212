"""The base class of the platforms for which the RTL is synthesised."""

from amaranth import Instance, Module, Value


class SynthesisPlatform:
    """Tells `elaborate` that the design will be synthesised, and which primitives it may use."""

    dsp_stage_count = 0
    """The largest `stages` that `make_registered_multiplier` supports; 0 if it is not available."""
    has_spare_multipliers = False
    """The device has enough multipliers for the products that are otherwise built from LUTs."""
    has_registered_ram = False
    """`make_registered_ram` is available."""

    @staticmethod
    def make_registered_multiplier(
        a: Value, b: Value, load_b: Value, product: Value, stages: int
    ) -> Instance:
        """Return a signed 18x18 multiplier with a latency of `stages` cycles, at least 2.

        Its input register for `b` loads only while `load_b` is high.
        """
        raise NotImplementedError

    @staticmethod
    def make_registered_ram(
        write_enable: Value,
        write_address: Value,
        write_data: Value,
        read_address: Value,
        read_data: Value,
    ) -> Module:
        """Return block RAM of at most 2,048 words, with a read latency of 2 cycles."""
        raise NotImplementedError
