"""Vectors for the pathway's stages that need no frame store."""

from collections.abc import Callable
from typing import Any

import numpy as np

from striate_model.fixed import Ints, quantise_values
from striate_model.kernels import Gabor, sample_laplacian_of_gaussian
from striate_model.map_format import MapFormat
from striate_model.pathway import compact_gabor, gabor_fold
from striate_model.pathway.fft import FFT_WIDTH, compute_fft, make_bit_reversed_indices
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.gabor import ENERGY_WIDTH, compute_gabor_energy
from striate_model.pathway.gabor_bank import make_gabor_bank
from striate_model.pathway.log_filter import LOG_WIDTH, log_filter, log_weights
from striate_model.pathway.log_polar import compute_log_polar_points
from striate_model.pathway.memory import compute_overlaps
from striate_model.pathway.pooling import SIGNATURE_FRACTION, compute_signature
from striate_model.pathway.ring_weight import apply_ring_weights, make_ring_table
from striate_model.pathway.sampler import SAMPLE_FRACTION
from striate_model.pathway.spectrum import compute_modulus, invert_modulus, pack_low_bins
from striate_model.settings import Build

from ..stimuli import Random, make_integers
from .script import DEFAULT_TIMEOUT_CYCLES, Script

_GABOR_ROW_COUNT = 2
_MAX_GABOR_GROUP_COUNT = 2
_MAX_ENTRY_COUNT = 4


def _add_transfer(
    script: Script, items: Any, expected_items: Any, timeout_cycles: int = DEFAULT_TIMEOUT_CYCLES
) -> None:
    """Send `items` to the core's `i`, and wait for `expected_items` from its `o`."""
    core: Any = script.top.core
    script.queue_items(core.o, expected_items)
    script.queue_items(core.i, items)
    script.drain_streams(timeout_cycles)


def add_log_polar_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check every point of one map."""
    map_format = build.map_format
    x, y, radius = random.integers(map_format.size - 1 << POSITION_FRACTION, size=3).tolist()
    point_x, point_y = compute_log_polar_points(map_format, x, y, radius)
    _add_transfer(script, {"x": x, "y": y, "reach": radius}, {"x": point_x, "y": point_y})


def add_log_filter_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Filter one map of noise with the default kernel."""
    weights = log_weights(sample_laplacian_of_gaussian())
    image = random.integers(255 << SAMPLE_FRACTION, size=(build.size, build.size))
    script.set_port(core.weights, weights)
    _add_transfer(script, image, log_filter(image, weights))


def add_ring_weight_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Weight one map, with a different weight for each ring."""
    size = build.size
    mantissas, shifts = make_ring_table(MapFormat.from_frame_size(size), power=1.5)
    script.load_table(core.table, {"mantissa": mantissas, "shift": shifts}, size)
    image = make_integers(random, LOG_WIDTH, (size, size))
    expected = {"value": apply_ring_weights(image, mantissas), "shift": shifts[:, None]}
    _add_transfer(script, image, expected)


def add_fft_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Transform two consecutive lines, and a third after a gap."""
    max_amplitude = 1 << FFT_WIDTH - 2
    for line_count in (2, 1):
        lines = random.integers(-max_amplitude, max_amplitude, (2, build.size, line_count))
        real, imag = np.array(compute_fft(*lines))[:, make_bit_reversed_indices(build.size)]
        script.queue_items(core.o, {"real": real.T, "imag": imag.T})
        # The core requires the samples of a line in consecutive cycles.
        script.queue_items(core.i, {"real": lines[0].T, "imag": lines[1].T}, pause_rate=0)
        script.drain_streams()


def add_spectrum_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check the low bins, four rows of the inverse and the block exponents of one map."""
    map_format = build.map_format
    size = map_format.size
    image = make_integers(random, LOG_WIDTH, (size, size))
    shifts = np.arange(size)[::-1] * 4 // size
    rows = np.arange(-1, 3) % size
    modulus, forward_exponents = compute_modulus(image, shifts, take_root=True)
    inverse, inverse_exponents = invert_modulus(modulus, rows)

    # The bins of each column are output in bit-reversed order.
    low_row_count, low_column_count = map_format.low_shape
    low_rows = np.array(map_format.low_rows) % size
    row_order = np.argsort(make_bit_reversed_indices(size)[low_rows])
    low_addresses = low_row_count * np.arange(low_column_count)[:, None] + row_order
    low_words = pack_low_bins(modulus.bins, map_format)[row_order].T

    script.set_port(core.take_root, 1)
    script.set_port(core.rows, {"first": rows[0], "count": len(rows)})
    script.queue_items(core.low, {"address": low_addresses, "data": low_words})
    items = {"value": image, "shift": shifts[:, None]}
    _add_transfer(script, items, inverse, DEFAULT_TIMEOUT_CYCLES + 2 * size**2)
    script.expect_port(core.exponents, forward_exponents + inverse_exponents)


def _add_energy_vectors(
    script: Script,
    words: Ints,
    image_shape: tuple[int, int],
    compute_energy: Callable[[Ints, Ints], Ints],
    random: Random,
) -> None:
    """Load the table `words` into a Gabor core, and filter noise of `image_shape`."""
    core: Any = script.top.core
    script.set_port(core.rows, _GABOR_ROW_COUNT)
    script.set_port(core.groups, len(words))
    script.load_table(core.table, words.ravel(), words.size)
    image = make_integers(random, gabor_fold.INPUT_WIDTH, image_shape)
    _add_transfer(script, image, compute_energy(image, words))


def add_gabor_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check two rows, with up to two groups of orientations."""
    words = make_gabor_bank(Gabor(), 8).words[: min(build.groups, _MAX_GABOR_GROUP_COUNT)]
    image_shape = (_GABOR_ROW_COUNT + 2 * gabor_fold.RADIUS, build.size)
    _add_energy_vectors(script, words, image_shape, compute_gabor_energy, random)


def add_compact_gabor_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check two rows, with up to three orientations."""
    words = compact_gabor.make_compact_bank(Gabor(), min(build.groups, 3)).words
    image_shape = (_GABOR_ROW_COUNT + 2 * compact_gabor.RADIUS, build.map_format.size)
    _add_energy_vectors(script, words, image_shape, compact_gabor.compute_compact_energy, random)


def add_pooling_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Check the signature of one energy map, whose magnitude decreases along each row."""
    map_format = build.map_format
    size = map_format.size
    noise = random.integers(1 << ENERGY_WIDTH, size=(map_format.pooled_row_count, size))
    energy = noise >> np.arange(size) * 8 // size
    _add_transfer(script, energy, compute_signature(energy, map_format.pool_shape))


def add_memory_vectors(script: Script, core: Any, build: Build, random: Random) -> None:
    """Search up to four entries for the last of them, and then repeat the search."""
    entry_count = min(build.entries, _MAX_ENTRY_COUNT)
    values = random.random((entry_count, build.map_format.signature_length)) ** 4
    unit_vectors = values / np.linalg.norm(values, axis=1, keepdims=True)
    entries = quantise_values(unit_vectors, SIGNATURE_FRACTION)
    query = entries[-1]
    overlaps = compute_overlaps(query, entries)
    indices = np.arange(entry_count)
    expected = {
        "entry": indices,
        "overlap": overlaps,
        "best": np.maximum.accumulate(overlaps),
        "winner": [overlaps[: index + 1].argmax() for index in indices],
        "last": indices == entry_count - 1,
    }

    script.load_table(core.table, entries.reshape(-1, 2), entries.size // 2)
    script.set_port(core.entries, entry_count)
    _add_transfer(script, query, expected)
    script.expect_port(core.idle, 1, DEFAULT_TIMEOUT_CYCLES)
    script.queue_items(core.o, expected)
    script.pulse_port(core.again)
