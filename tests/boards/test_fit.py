"""`striate boards`, with the shipped build records and with synthetic ones."""

import pytest

from striate.cli import main
from striate_boards import fit
from striate_boards.registry import BOARDS
from striate_model.settings import CONFIGS


def make_record(board_name, overrides=None, **fields):
    """Return the report of a routed `pathway`, with `fields` replaced."""
    return {
        "board": board_name,
        "config": "pathway",
        "parameters": CONFIGS["pathway"].to_fields() | (overrides or {}),
        "multipliers": 67,
        "block_rams": 100,
        "luts": 30_000,
        "packed_luts": 33_000,
        "flip_flops": 30_000,
        "fmax_mhz": 61.5,
        "bitstream": "striate.bit",
    } | fields


@pytest.mark.parametrize(
    ("records", "expected_lines"),
    [
        ([make_record("ulx3s-45f")], ["pathway routed at 61.5 MHz; default clock 60 MHz"]),
        ([make_record("ulx3s")], ["pathway fits by count; default clock 60 MHz"]),
        ([make_record("ulx3s-45f", fmax_mhz=59)], ["pathway fits by count; default clock 60 MHz"]),
        (
            [make_record("ulx3s-45f", fmax_mhz=None, bitstream=None)],
            ["pathway fits by count; default clock 60 MHz"],
        ),
        ([make_record("ulx3s", packed_luts=43_849)], ["pathway too large: 43,849 LUTs"]),
        ([make_record("ml402")], ["pathway not measured; default clock 60 MHz"]),
        (
            [make_record("ulx3s", block_rams=109), make_record("ulx3s", {"entries": 16})],
            [
                "pathway too large: 109 block RAMs",
                "pathway --set entries=16 fits by count; default clock 60 MHz",
            ],
        ),
        (
            [make_record("ulx3s"), make_record("ulx3s", {"entries": 16})],
            ["pathway fits by count; default clock 60 MHz"],
        ),
    ],
)
def test_status_comes_from_the_records_of_the_same_design_and_family(
    monkeypatch, capsys, records, expected_lines
):
    monkeypatch.setattr(fit, "_read_build_records", lambda: records)
    assert main(["boards", "ulx3s-45f"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert [line for line in lines if line.startswith("pathway")] == expected_lines
    assert any(line.startswith("paper too large: at least") for line in lines)


def test_every_board_is_listed_with_a_measured_design_that_fits(striate):
    boards = {board["board"]: board for board in striate("boards")}
    assert boards.keys() == BOARDS.keys()
    for board in boards.values():
        assert board["vendor_tool"] or any(design["fits"] for design in board["configs"])
    for name in ("ulx3s-25f", "colorlight-i5", "orangecrab"):
        designs = [design["config"] for design in boards[name]["configs"] if design["fits"]]
        assert (boards[name]["device"], designs) == ("LFE5U-25F", ["tiny"])
    assert [name for name, board in boards.items() if "camera" in str(board)] == ["ulx3s"]


def test_board_file_is_listed_after_an_invalid_one(striate, tmp_path):
    path = tmp_path / "board.py"
    path.write_text("from amaranth_boards.logicbone import LogicbonePlatform")
    (board,) = striate(f"boards absent.py {path}", status=1)
    assert (board["device"], board["capacity"]["luts"]) == ("LFE5UM5G-45F", 43_848)
    assert board["baud"] is None
    statuses = {design["config"]: design["status"] for design in board["configs"]}
    assert (statuses["pathway"], statuses["full"]) == ("fits by count", "too large")
