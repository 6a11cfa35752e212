"""Reads the examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page_name, language):
    text = (ROOT / "docs" / page_name).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def read_tutorial_command(name):
    """Return the arguments of the tutorial's only `striate NAME` command, starting with `name`.

    `name` may include the first arguments, to select one of several commands.
    """
    script = "".join(read_code_blocks("tutorial.md", "sh"))
    (command,) = re.findall(rf"^striate ({name} .*)", script, re.MULTILINE)
    return command
