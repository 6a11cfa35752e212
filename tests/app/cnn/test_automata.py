"""Compiled cellular automata against direct implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate import PROGRAMS, Striate
from support import oracles

SIM = Striate("sim")
MODEL = Striate("model")
REFERENCE = Striate("reference")
SCIPY_MODES = {"white": "constant", "periodic": "wrap", "zeroflux": "nearest"}
NEIGHBOUR_COUNTS = st.lists(st.integers(0, 8), unique=True)
RULE_INDEX_WEIGHTS = [[4, 2, 1]]
GOSPER_GLIDER_GUN = """
........................#...........
......................#.#...........
............##......##............##
...........#...#....##............##
##........#.....#...##..............
##........#...#.##....#.#...........
..........#.....#.......#...........
...........#...#....................
............##......................
"""


def run_automaton(backend, program_name, initial_cells, *settings):
    return backend.run(PROGRAMS[program_name](*settings), initial_cells).outputs["cells"] > 0


def step_elementary_rule(rule, rows, mode="constant"):
    return (rule >> oracles.count_neighbours(rows, mode, RULE_INDEX_WEIGHTS) & 1).astype(bool)


def step_life_like_rule(birth_counts, survival_counts, alive, mode="constant"):
    counts = oracles.count_neighbours(alive, mode)
    return np.where(alive, np.isin(counts, survival_counts), np.isin(counts, birth_counts))


@pytest.mark.parametrize("boundary", SCIPY_MODES)
def test_all_256_elementary_rules(boundary):
    initial_cells = oracles.make_blob_image((6, 31), sigma=0)
    rule_indices = oracles.count_neighbours(initial_cells, weights=RULE_INDEX_WEIGHTS)
    assert len(np.unique(rule_indices)) == 8
    backends = [MODEL, REFERENCE, SIM] if boundary == "white" else [MODEL]
    for rule in range(256):
        expected = initial_cells
        for _ in range(3):
            expected = step_elementary_rule(rule, expected, SCIPY_MODES[boundary])
        for backend in backends:
            actual = run_automaton(backend, "automaton", initial_cells, rule, 3, boundary)
            assert np.array_equal(actual, expected), f"rule {rule}"


@pytest.mark.parametrize("rule", [110, 30, 255])
@pytest.mark.parametrize("boundary", ["white", "periodic"])
def test_history_in_rtl(rule, boundary):
    initial_cells = oracles.make_blob_image((40, 50), sigma=0)
    expected_rows = [initial_cells[:1]]
    while len(expected_rows) < len(initial_cells):
        expected_rows.append(step_elementary_rule(rule, expected_rows[-1], SCIPY_MODES[boundary]))
    actual = run_automaton(SIM, "history", initial_cells, rule, boundary)
    assert np.array_equal(actual, np.vstack(expected_rows))


@given(NEIGHBOUR_COUNTS, NEIGHBOUR_COUNTS, st.sampled_from([*SCIPY_MODES]))
def test_random_life_like_rule(birth_counts, survival_counts, boundary):
    initial_cells = np.random.default_rng(0).random((30, 40)) < np.linspace(0, 1, 40)
    rule = f"B{''.join(map(str, birth_counts))}/S{''.join(map(str, survival_counts))}"
    mode = SCIPY_MODES[boundary]
    expected = initial_cells
    for _ in range(2):
        expected = step_life_like_rule(birth_counts, survival_counts, expected, mode)
    for backend in (SIM, MODEL, REFERENCE):
        actual = run_automaton(backend, "automaton", initial_cells, rule, 2, boundary)
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("rule", ["B3/S23", "b3s23", "23/3", "S23/B3"])
def test_gosper_gun_emits_gliders_in_rtl(rule):
    gun = [[character == "#" for character in row] for row in GOSPER_GLIDER_GUN.split()]
    initial_cells = np.pad(gun, ((2, 30), (2, 12)))
    expected = initial_cells
    for _ in range(90):
        expected = step_life_like_rule([3], [2, 3], expected)
    assert expected.sum() == initial_cells.sum() + 3 * 5  # three gliders of five cells
    assert np.array_equal(run_automaton(SIM, "automaton", initial_cells, rule, 90), expected)


@pytest.mark.parametrize(
    ("program_name", "rule", "message"),
    [
        ("automaton", "256", "0 to 255"),
        ("automaton", "B9/S23", "such as B3/S23"),
        ("automaton", "", "such as B3/S23"),
        ("history", "B3/S23", "requires an elementary rule"),
    ],
)
def test_invalid_rule_is_rejected(program_name, rule, message):
    with pytest.raises(ValueError, match=message):
        PROGRAMS[program_name](rule)
