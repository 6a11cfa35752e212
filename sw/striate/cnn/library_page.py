"""Generates docs/library.md, the manual's list of built-in templates. Run it to print the page."""

from striate_model.cnn.template import Network, Template

from .templates import library, networks

_TEMPLATES_HEADER = """\
# The template library

<!-- Generated from sw/striate/cnn/library.toml by `make docs`. -->

The weights are those of MatCNN's template library; `striate templates --json` prints them. A
template runs until it settles, unless its description includes a time. A template whose initial
state is `second picture` requires `--state`.

| name | description | initial state | boundary |
| --- | --- | --- | --- |"""
_PREVIEWS = """
`striate templates --gallery` draws each template's input and output:

![Each template's input and output](library.png)
"""
_NETWORKS_HEADER = """\
## Networks

A network has [several layers](waves.md#layers). `striate templates --networks --json` prints the
weights.

| name | description | layers |
| --- | --- | --- |"""


def _format_description(template: Template | Network) -> str:
    return f"{template.about} Time {template.time:g}." if template.time else template.about


def _format_template_row(template: Template) -> str:
    state = template.initial_state
    state_text = state if isinstance(state, str) else f"{state:g}"
    description = _format_description(template)
    return f"| `{template.name}` | {description} | {state_text} | {template.boundary} |"


def _format_network_row(network: Network) -> str:
    return f"| `{network.name}` | {_format_description(network)} | {', '.join(network.layers)} |"


def render_library_page() -> str:
    """Return the page as Markdown."""
    lines = [
        _TEMPLATES_HEADER,
        *map(_format_template_row, library().values()),
        _PREVIEWS,
        _NETWORKS_HEADER,
        *map(_format_network_row, networks().values()),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(render_library_page(), end="")
