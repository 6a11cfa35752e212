"""Reads the docstrings of components, layouts and parameters, for datasheets."""

import ast
import inspect
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import resolve_name
from itertools import pairwise
from operator import attrgetter
from types import ModuleType
from typing import Any

_SECTION_HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.M)
_MEMBER_ENTRY = re.compile(r"((?:^\S.*\n)+)((?:^ +.*\n)*)", re.M)
"""Matches one or more lines of `name : type`, and their shared, indented description."""
_CONSTANT_NAME = re.compile(r"\b(?:[A-Z][a-z]\w*\.)?[A-Z][A-Z0-9_]{2,}\b")
"""Matches a constant such as `WIDTH` or `FrameStore.LATENCY`."""


@dataclass(frozen=True)
class MemberDoc:
    type_expression: str
    text: str


@dataclass(frozen=True)
class Docstring:
    paragraphs: tuple[str, ...]
    """The text before the first section heading."""
    members: dict[str, MemberDoc]
    """The entries of the section `Members`, by name."""


def _substitute_constants(text: str, *namespaces: Any) -> str:
    """Replace the name of each integer constant of `namespaces` by its value."""

    def format_constant(match: re.Match[str]) -> str:
        for namespace in namespaces:
            with suppress(AttributeError):
                if type(value := attrgetter(match[0])(namespace)) is int:
                    return str(value)
        return match[0]

    return _CONSTANT_NAME.sub(format_constant, text)


def _parse_members(section: str) -> dict[str, MemberDoc]:
    members: dict[str, MemberDoc] = {}
    for declarations, description in _MEMBER_ENTRY.findall(f"{section}\n"):
        for declaration in declarations.splitlines():
            names, _, type_expression = declaration.partition(" : ")
            text = " ".join(description.split())
            if ", " in names:
                text = f"(`{names}`) {text}"
            members |= dict.fromkeys(names.split(", "), MemberDoc(type_expression, text))
    return members


def _parse_docstring(text: str, *namespaces: Any) -> Docstring:
    description, *sections = _SECTION_HEADING.split(_substitute_constants(text, *namespaces))
    section_texts = dict(zip(sections[::2], sections[1::2], strict=True))
    paragraphs = tuple(filter(None, description.strip().split("\n\n")))
    return Docstring(paragraphs, _parse_members(section_texts.get("Members", "")))


def read_docstring(definition: Any, *namespaces: Any) -> Docstring:
    """Parse a class's or a function's docstring.

    The integer constants of the definition, its module and `namespaces` are replaced by values.
    """
    module = sys.modules[definition.__module__]
    return _parse_docstring(inspect.getdoc(definition) or "", definition, module, *namespaces)


def read_attribute_docstrings(definition: type | ModuleType) -> dict[str, str]:
    """Return the string that follows each assignment in a class or a module, by attribute name."""
    tree: Any = ast.parse(inspect.getsource(definition))
    statements = tree.body if isinstance(definition, ModuleType) else tree.body[0].body
    docstrings = {}
    for statement, next_statement in pairwise(statements):
        match statement, next_statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings


def read_constant_docstring(module: ModuleType, name: str) -> Docstring:
    """Parse the docstring of a constant that `module` defines or imports."""
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.ImportFrom) and name in (
            alias.name for alias in statement.names
        ):
            relative_name = "." * statement.level + (statement.module or "")
            source_module = sys.modules[resolve_name(relative_name, module.__package__)]
            return read_constant_docstring(source_module, name)
    return _parse_docstring(read_attribute_docstrings(module).get(name, ""), module)
