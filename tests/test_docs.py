"""Runs the manual's examples, and checks its generated pages, options and links."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from striate.cli import COMMANDS, build_parser, main
from striate.cnn.library_page import render_library_page
from striate.cnn.previews import draw_shapes
from striate.cnn.sequences import save_sequence
from striate.images.objects import OBJECTS, draw_object
from striate_boards import netlist_digest
from striate_model.register_manual import format_manual
from support import frames
from support.manual import PAGES, ROOT, read_code_blocks


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/key").mkdir(parents=True)
    for name in ("key.png", "photos/key/1.png"):
        Image.fromarray(draw_object(OBJECTS["key"])).save(name)
    Image.fromarray(frames.make_object_image("key")).save("query.png")
    for name in ("shapes.png", "map.png"):
        Image.fromarray(draw_shapes()).save(name)


def read_examples(page_name, language="python"):
    return "\n".join(read_code_blocks(page_name, language))


def run_examples(page_name):
    """Run a page's Python examples in order, and return their variables."""
    variables = {}
    exec(read_examples(page_name), variables)
    return variables


@pytest.mark.parametrize(
    ("page_name", "generate_page"),
    [("registers.md", format_manual), ("library.md", render_library_page)],
)
def test_generated_pages_are_current(page_name, generate_page):
    assert (ROOT / "docs" / page_name).read_text() == generate_page(), "run `make docs`"


def test_cnn_examples_run():
    Path("mine.toml").write_text(read_examples("cnn.md", "toml"))
    variables = run_examples("cnn.md")
    assert 0 < (variables["core"] == 0).sum() <= 200
    result = variables["striate"].cnn("mine.toml", "shapes.png")
    assert (result.picture == variables["pixels"]).all()


def test_wave_examples_run():
    Path("pair.toml").write_text(read_examples("waves.md", "toml"))
    variables = run_examples("waves.md")
    result = variables["striate"].cnn("pair.toml", "shapes.png", {"slow": 0.5})
    assert (result.outputs["fast"] == variables["fast"]).all()
    assert [(frame == 0).any() for frame in variables["moving"]] == [False] + [True] * 4


def test_python_examples_run(capsys):
    run_examples("python.md")
    assert capsys.readouterr().out.startswith("key 0.99")


def test_the_example_bench_passes_and_can_fail():
    example = read_examples("verification.md")
    faulty_example = example.replace("weights=WEIGHTS", "weights=[1] * 6")
    for source, status in ((example, 0), (faulty_example, 1)):
        Path("my_bench.py").write_text(source)
        process = subprocess.run([sys.executable, "my_bench.py"], capture_output=True)
        assert (process.returncode, process.stdout[:8]) == (status, b"5 tests;"), process.stderr


def test_the_commands_run_on_the_model(striate):
    """`build` and `sim` take minutes and have their own tests, so they are only parsed here."""
    save_sequence(Path("clip.gif"), [draw_shapes(), draw_shapes()[::-1]])
    (program,) = (block for block in read_code_blocks("cnn.md", "python") if "rind=" in block)
    Path("peel.py").write_text(re.search(r"(?s).*?rind=\w+\)", program)[0])
    text = "".join(page.read_text() for page in PAGES if page.name != "tutorial.md")
    commands = re.findall(r"^striate (\w.*?)(?: +#.*)?$", text, re.M)
    inline_commands = re.findall(r"`striate ([^`.]+ [a-z]+\.(?:png|py)[^`]*)`", text)
    commands += [command for command in inline_commands if not re.search(r"[A-Z]{3}|\[", command)]
    assert len(commands) >= 16
    for command in commands:
        arguments = command.split()
        if arguments[0] in ("build", "sim"):
            build_parser(arguments).parse_args(arguments)
        else:
            assert striate(command), command


def test_the_digest_command_runs(monkeypatch, capsys):
    _, arguments = read_examples("contributing.md", "sh").split(netlist_digest.__name__)
    monkeypatch.setattr(sys, "argv", ["netlist_digest", *arguments.split()])
    netlist_digest.main()
    assert re.fullmatch(r"tiny +[0-9a-f]{16}\n", capsys.readouterr().out)


def test_the_manual_mentions_exactly_the_options_that_exist(capsys):
    def find_options(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", re.sub(r"\]\(.*?\)", "", text)))

    export_commands = [f"export {name}" for name in ("soc", "gallery", "template", "program")]
    for command in (*COMMANDS, *export_commands):
        with pytest.raises(SystemExit):
            main([*command.split(), "--help"])
    existing = find_options(capsys.readouterr().out) - {"--output"}
    mentioned = find_options("".join(page.read_text() for page in PAGES))
    options_of_other_programs = {"--uart", "--uart-port", "--uart-baudrate", "--cable"}
    options_of_other_programs |= {"--cores-root", "--target"}
    assert mentioned - options_of_other_programs == existing


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
    for file_name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{file_name}#{anchor}"
