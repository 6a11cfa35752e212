"""The description of a video core, from which its RTL, driver, datasheet and vectors are made."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..bitfields import Field
from ..fixed import Ints
from ..registers import Access, Register
from ..validation import check_argument, check_range
from .registers import (
    CONTROL,
    CONTROL_REGISTERS,
    ID,
    MAP_VERSION,
    PARAMETER_ADDRESS,
    VERSION,
    Table,
)

PIXEL_WIDTH = 8
MAX_PIXEL = (1 << PIXEL_WIDTH) - 1
MIN_SIDE = 8
MAX_WIDTH = 1920
MAX_HEIGHT = 1080
SHELL_LATENCY = 4
"""The cycles that the shell adds to the latency of a core's datapath."""
_PARAMETER_WIDTH = 16

FieldValues = Mapping[str, int]
"""The value of each field of a register, by name."""


@dataclass(frozen=True)
class FrameFormat:
    """The frames of one stream. A beat is one unsigned pixel of `pixel_width` bits."""

    width: int
    height: int
    doc: str = "grey level"
    """The meaning of a pixel's value."""
    pixel_width: int = PIXEL_WIDTH

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixel_count(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class VideoSettings:
    """The contents of every setting register and every table of a core, by name."""

    registers: Mapping[str, FieldValues]
    tables: Mapping[str, Sequence[int]] = field(default_factory=dict)


def declare_parameter(default: int, minimum: int, maximum: int, doc: str) -> Any:
    """Return the dataclass field for an integer build parameter of a VideoCore."""
    return field(default=default, metadata={"minimum": minimum, "maximum": maximum, "doc": doc})


def _check_integer(name: str, value: Any, minimum: int, maximum: int) -> None:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    check_argument(is_integer, f"{name} must be an integer, not {value!r}")
    check_range(name, value, minimum, maximum)


def _check_names(subject: str, actual: Mapping[str, Any], expected: Sequence[str]) -> None:
    check_argument(
        set(actual) == set(expected), f"{subject} must be {list(expected)}, not {list(actual)}"
    )


@dataclass(frozen=True)
class VideoCore(ABC):
    """The build parameters, the register map and the integer model of a video core.

    Each dataclass field is a build parameter from `declare_parameter`, whose metadata has its
    `minimum`, `maximum` and `doc`. The constructor raises InputError for an invalid value.
    """

    name: ClassVar[str]
    """The core's name in `striate export`."""
    summary: ClassVar[str]
    """A sentence that describes the core's function."""
    identifier: ClassVar[bytes]
    """The four ASCII characters of the register `id`, most significant first."""

    width: int = declare_parameter(MAX_WIDTH, MIN_SIDE, MAX_WIDTH, "pixels per input line")
    height: int = declare_parameter(MAX_HEIGHT, MIN_SIDE, MAX_HEIGHT, "lines per input frame")

    def __post_init__(self) -> None:
        for parameter in dataclasses.fields(self):
            limits = parameter.metadata["minimum"], parameter.metadata["maximum"]
            _check_integer(parameter.name, getattr(self, parameter.name), *limits)

    @classmethod
    def from_parameters(cls, overrides: Mapping[str, int]) -> Self:
        """Return the core whose parameters have their defaults, except for `overrides`."""
        names = [parameter.name for parameter in dataclasses.fields(cls)]
        for name in overrides:
            check_argument(
                name in names,
                f"a parameter of {cls.name} must be one of {', '.join(names)}, not {name!r}",
            )
        return cls(**overrides)

    def to_parameters(self) -> dict[str, int]:
        return dataclasses.asdict(self)

    @property
    def input_format(self) -> FrameFormat:
        return FrameFormat(self.width, self.height)

    @property
    @abstractmethod
    def output_format(self) -> FrameFormat: ...

    @property
    @abstractmethod
    def setting_registers(self) -> tuple[Register, ...]:
        """The core's own registers, from `make_setting_registers`."""

    @property
    def tables(self) -> tuple[Table, ...]:
        return ()

    @property
    @abstractmethod
    def default_settings(self) -> VideoSettings:
        """The settings after reset."""

    @property
    @abstractmethod
    def example_settings(self) -> VideoSettings:
        """Settings whose output differs from that of `default_settings`, for test vectors."""

    @property
    def cycles_per_frame(self) -> int:
        """The frame period with `default_settings`, if neither stream has gaps or stalls."""
        return self.input_format.pixel_count

    @property
    @abstractmethod
    def latency_cycles(self) -> int:
        """The cycles from a frame's first input to its first output, with `default_settings`.

        It applies if the core is idle, and neither stream has gaps or stalls.
        """

    @abstractmethod
    def _compute_output(self, frame: Ints, settings: VideoSettings) -> Ints:
        """Implement `process_frame`, whose arguments have been checked."""

    def process_frame(self, frame: ArrayLike, settings: VideoSettings | None = None) -> Ints:
        """Return the output for `frame`, indexed [y, x]. `settings` defaults to those at reset."""
        settings = settings or self.default_settings
        self.check_settings(settings)
        pixels = np.asarray(frame)
        shape = self.input_format.shape
        check_argument(pixels.shape == shape, f"frame must have shape {shape}, not {pixels.shape}")
        check_argument(pixels.dtype.kind in "iu", f"frame must hold integers, not {pixels.dtype}")
        for extreme in (pixels.min(), pixels.max()):
            check_range("a pixel", int(extreme), 0, (1 << self.input_format.pixel_width) - 1)
        return self._compute_output(pixels.astype(np.int64), settings)

    def check_settings(self, settings: VideoSettings) -> None:
        """Raise InputError unless `settings` has a value in range for every field and entry."""
        registers = self.setting_registers
        _check_names("the registers", settings.registers, [register.name for register in registers])
        _check_names("the tables", settings.tables, [table.name for table in self.tables])
        for register in registers:
            values = settings.registers[register.name]
            field_names = [bit_field.name for bit_field in register.fields]
            _check_names(f"the fields of {register.name}", values, field_names)
            for bit_field in register.fields:
                name = f"{register.name}.{bit_field.name}"
                _check_integer(name, values[bit_field.name], bit_field.minimum, bit_field.maximum)
        for table in self.tables:
            entries = settings.tables[table.name]
            check_argument(
                len(entries) == table.length,
                f"{table.name} must have {table.length} entries, not {len(entries)}",
            )
            limits = table.field.minimum, table.field.maximum
            for index, entry in enumerate(entries):
                _check_integer(f"{table.name}[{index}]", entry, *limits)

    @property
    def parameter_registers(self) -> tuple[Register, ...]:
        """A read-only register `build_<name>` for each build parameter."""
        return tuple(
            Register(
                f"build_{parameter.name}",
                (Field("value", _PARAMETER_WIDTH, parameter.metadata["doc"]),),
                PARAMETER_ADDRESS + 4 * index,
                Access.READ,
            )
            for index, parameter in enumerate(dataclasses.fields(self))
        )

    @property
    def registers(self) -> tuple[Register, ...]:
        """Every register, by increasing address."""
        return (ID, VERSION, *self.parameter_registers, *CONTROL_REGISTERS, *self.setting_registers)

    @property
    def reset_values(self) -> dict[str, FieldValues]:
        """The fields of each of `registers` after reset, by the register's name."""
        return {
            ID.name: {"value": int.from_bytes(self.identifier, "big")},
            VERSION.name: MAP_VERSION,
            **{f"build_{name}": {"value": value} for name, value in self.to_parameters().items()},
            **{register.name: {register.fields[0].name: 0} for register in CONTROL_REGISTERS},
            **self.default_settings.registers,
        }

    def list_writes(self, settings: VideoSettings) -> list[tuple[int, int]]:
        """Return the byte address and the unsigned word of each write that loads `settings`.

        The first write sets `control.hold` and the last clears it, so all take effect together.
        """
        self.check_settings(settings)
        writes = [
            (register.address, register.pack_fields(**settings.registers[register.name]))
            for register in self.setting_registers
        ]
        for table in self.tables:
            writes += [
                (table.address + 4 * index, int(entry) % (1 << 32))
                for index, entry in enumerate(settings.tables[table.name])
            ]
        set_hold, clear_hold = (CONTROL.pack_fields(hold=hold) for hold in (1, 0))
        return [(CONTROL.address, set_hold), *writes, (CONTROL.address, clear_hold)]
