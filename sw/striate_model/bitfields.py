"""Layouts of 32-bit words, as sequences of named bit fields."""

from dataclasses import dataclass
from enum import IntEnum


@dataclass(frozen=True)
class Field:
    """An integer of `width` bits, in two's complement if `signed`."""

    name: str
    width: int
    doc: str
    """The description in the register manual and in the exported register map."""
    signed: bool = False

    @property
    def minimum(self) -> int:
        return -(1 << self.width - 1) if self.signed else 0

    @property
    def maximum(self) -> int:
        return self.minimum + (1 << self.width) - 1


@dataclass(frozen=True)
class Word:
    """The layout of a word. `fields` are packed in order from bit 0, with no gaps."""

    name: str
    fields: tuple[Field, ...]

    def get_field_offsets(self) -> dict[Field, int]:
        """Return the position of each field's least significant bit."""
        offsets = {}
        offset = 0
        for field in self.fields:
            offsets[field] = offset
            offset += field.width
        return offsets

    def pack_fields(self, **values: int) -> int:
        """Return the word whose fields have these `values`. Other keywords are ignored."""
        word = 0
        for field, offset in self.get_field_offsets().items():
            value = values[field.name]
            if not field.minimum <= value <= field.maximum:
                raise ValueError(
                    f"{self.name}.{field.name} must be {field.minimum} to {field.maximum}, "
                    f"not {value}"
                )
            word |= value % (1 << field.width) << offset
        return word

    def unpack_fields(self, word: int) -> dict[str, int]:
        """Return the value of each field of `word`, by name."""
        values = {}
        for field, offset in self.get_field_offsets().items():
            bits = (word >> offset) % (1 << field.width)
            sign_bit = -field.minimum  # 0 for an unsigned field
            values[field.name] = (bits ^ sign_bit) - sign_bit
        return values


def format_enum_values(enum_type: type[IntEnum]) -> str:
    """Return the members as text for a field's description, such as "0 = fixed, 1 = zeroflux"."""
    return ", ".join(f"{member.value} = {member.name.lower()}" for member in enum_type)
