"""The ECP5's PLL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, floor, lcm
from typing import Any, NamedTuple

from amaranth import Instance, Module, Signal, Value

from striate_model.validation import check_argument

from .board import select_frequency

_MIN_SOURCE_HZ = 8e6
_MAX_SOURCE_HZ = 400e6
_MIN_PHASE_DETECTOR_HZ = 10e6
"""The source is never divided to less than this."""
_MIN_VCO_HZ = 400e6
_MAX_VCO_HZ = 800e6
_MAX_DIVIDER = 128
_OUTPUT_NAMES = ("CLKOP", "CLKOS", "CLKOS2", "CLKOS3")
_PHASE_STEPS_PER_VCO_CYCLE = 8


@dataclass(frozen=True)
class PllSettings:
    """The dividers of a PLL whose feedback is the output CLKOP, and whose clock is CLKOS."""

    source_hz: float
    input_divider: int
    feedback_divider: int
    output_divider: int

    @property
    def vco_hz(self) -> float:
        return self.source_hz * self.feedback_divider / self.input_divider

    @property
    def clock_hz(self) -> float:
        return self.source_hz * self.feedback_divider / (self.input_divider * self.output_divider)


class PllOutput(NamedTuple):
    clock: Signal
    frequency_hz: int
    delay_periods: float = 0
    """The phase shift, as a fraction of this clock's period."""


def _list_valid_settings(source_hz: float) -> Iterator[PllSettings]:
    check_argument(
        _MIN_SOURCE_HZ <= source_hz <= _MAX_SOURCE_HZ,
        f"the oscillator must be {_MIN_SOURCE_HZ / 1e6:g} to {_MAX_SOURCE_HZ / 1e6:g} MHz "
        f"for the PLL, not {source_hz / 1e6:g}",
    )
    max_input_divider = max(floor(source_hz / _MIN_PHASE_DETECTOR_HZ), 1)
    for input_divider in range(1, max_input_divider + 1):
        min_feedback_divider = ceil(_MIN_VCO_HZ * input_divider / source_hz)
        max_feedback_divider = floor(_MAX_VCO_HZ * input_divider / source_hz)
        for feedback_divider in range(min_feedback_divider, max_feedback_divider + 1):
            for output_divider in range(1, _MAX_DIVIDER + 1):
                yield PllSettings(source_hz, input_divider, feedback_divider, output_divider)


def find_pll_settings(source_hz: float, requested_hz: float) -> PllSettings:
    """Return the settings whose clock is nearest to `requested_hz`, or raise InputError.

    Ties go to the smallest input divider, which has the least jitter, and then to the VCO frequency
    that is nearest to the middle of its range.
    """
    candidates = list(_list_valid_settings(source_hz))
    frequencies = [settings.clock_hz for settings in candidates]
    clock_hz = select_frequency("PLL", frequencies, requested_hz)
    centre_hz = (_MIN_VCO_HZ + _MAX_VCO_HZ) / 2
    return min(
        (settings for settings in candidates if settings.clock_hz == clock_hz),
        key=lambda settings: (settings.input_divider, abs(settings.vco_hz - centre_hz)),
    )


@cache
def find_max_pll_frequency(source_hz: float, limit_hz: float) -> float:
    """Return the highest frequency that the PLL can generate, up to `limit_hz`."""
    frequencies_hz = (settings.clock_hz for settings in _list_valid_settings(source_hz))
    return max(clock_hz for clock_hz in frequencies_hz if round(clock_hz) <= limit_hz)


def _configure_output(
    name: str, divider: int, clock: Signal, delay_periods: float = 0
) -> dict[str, Any]:
    """CPHASE counts the VCO's cycles, and `divider` - 1 of them give a phase shift of zero."""
    delay_steps = round(delay_periods * divider * _PHASE_STEPS_PER_VCO_CYCLE)
    coarse_delay, fine_delay = divmod(delay_steps, _PHASE_STEPS_PER_VCO_CYCLE)
    return {
        f"p_{name}_ENABLE": "ENABLED",
        f"p_{name}_DIV": divider,
        f"p_{name}_CPHASE": divider - 1 + coarse_delay,
        **({f"p_{name}_FPHASE": fine_delay} if fine_delay else {}),
        f"o_{name}": clock,
    }


def _instantiate_pll(
    m: Module, source: Value, input_divider: int, outputs: dict[str, Any]
) -> Signal:
    """Add a PLL whose feedback is CLKOP. Return a signal that is high while it is locked."""
    pll_locked = Signal()
    m.submodules.pll = Instance(
        "EHXPLLL",
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=input_divider,
        p_CLKFB_DIV=1,
        p_FEEDBK_PATH="CLKOP",
        i_CLKI=source,
        i_CLKFB=outputs["o_CLKOP"],
        i_RST=0,
        i_STDBY=0,
        o_LOCK=pll_locked,
        **outputs,
    )
    return pll_locked


def add_pll(m: Module, source: Value, settings: PllSettings) -> tuple[Signal, Signal]:
    """Add a PLL to `m`. Return its clock, and a signal that is high while it is locked."""
    pll_clock = Signal()
    pll_feedback = Signal()
    outputs = {
        **_configure_output("CLKOP", settings.feedback_divider, pll_feedback),
        **_configure_output("CLKOS", settings.output_divider, pll_clock),
    }
    return pll_clock, _instantiate_pll(m, source, settings.input_divider, outputs)


def add_multiple_output_pll(
    m: Module, source: Value, source_hz: float, outputs: Sequence[PllOutput]
) -> Signal:
    """Add a PLL with four `outputs` to `m`. Return a signal that is high while it is locked.

    The first output is the feedback, so its frequency must be `source_hz`.
    """
    frequencies_hz = [output.frequency_hz for output in outputs]
    common_multiple_hz = lcm(*frequencies_hz)
    vco_hz = int(_MAX_VCO_HZ // common_multiple_hz) * common_multiple_hz
    check_argument(
        frequencies_hz[0] == source_hz and vco_hz >= _MIN_VCO_HZ,
        f"one PLL cannot generate {frequencies_hz} Hz from {source_hz:.0f} Hz",
    )
    arguments: dict[str, Any] = {}
    for name, (clock, frequency_hz, delay_periods) in zip(_OUTPUT_NAMES, outputs, strict=True):
        arguments |= _configure_output(name, vco_hz // frequency_hz, clock, delay_periods)
    return _instantiate_pll(m, source, input_divider=1, outputs=arguments)
