"""The Markdown that the sections of several kinds of datasheet share."""

from collections.abc import Iterable
from dataclasses import dataclass

from striate_model.register_manual import format_table, make_field_rows
from striate_model.registers import Register
from striate_model.settings import Build
from striate_model.video.core import VideoCore

from ..register_map import get_reset_value

SIGN_RULE = "Fields are unsigned unless stated. A read extends the sign of a signed last field."


@dataclass(frozen=True)
class Sections:
    """The Markdown blocks that depend on the kind of core. An empty section is omitted."""

    description: list[str]
    formats: list[str]
    timing: list[str]
    start: list[str]
    registers: list[str]


def format_code(language: str, code: str) -> str:
    return f"```{language}\n{code.strip()}\n```"


def format_register_table(registers: Iterable[Register], parameters: Build | VideoCore) -> str:
    rows = []
    for register in registers:
        reset_value = get_reset_value(register, parameters)
        reset_text = "-" if reset_value is None else f"0x{reset_value:X}"
        cells = [f"0x{register.address:02X}", f"`{register.name}`", register.access.value]
        rows += make_field_rows(register, [*cells, reset_text])
    headings = ("offset", "register", "access", "reset", "bits", "field", "description")
    return format_table(headings, rows)
