"""The correlation of descriptors with the gallery's anchors, over 32 rotations."""

import numpy as np

from ..fixed import Ints, Nibbles, quantise_values
from .descriptor import DESCRIPTOR_SHAPE, HARMONIC_COUNT, VALUE_BITS
from .words import ANCHOR_HEADER, MATCH, PROPOSAL, ROTATION_BITS, pack_words, unpack_words

MAX_DESCRIPTORS = 64
MATCHES_PER_DESCRIPTOR = 3
MAX_ANCHORS = MATCH.fields[0].maximum
MAX_CORRELATION = MATCH.fields[-1].maximum
ROTATION_COUNT = 1 << ROTATION_BITS
PHASE_FRACTION = 6
ROTATION_PHASES = np.outer(
    np.arange(HARMONIC_COUNT), (np.arange(ROTATION_COUNT) + 0.5) * 2 * np.pi / ROTATION_COUNT
)
"""Indexed [harmonic, rotation]. The half step makes the four quadrants mirror images."""
PHASE_COSINES = quantise_values(np.cos(ROTATION_PHASES), PHASE_FRACTION)
PHASE_SINES = quantise_values(np.sin(ROTATION_PHASES), PHASE_FRACTION)
_VALUES_PER_WORD = 32 // VALUE_BITS
ANCHOR_WORDS = 1 + int(np.prod(DESCRIPTOR_SHAPE)) // _VALUES_PER_WORD
_ANCHORS_PER_BLOCK = 128


def pack_anchors(headers: Ints, descriptors: Nibbles) -> Ints:
    """Return each anchor's words: its ANCHOR_HEADER, then its values in order from bit 0."""
    values = descriptors.reshape(len(headers), ANCHOR_WORDS - 1, _VALUES_PER_WORD)
    fields = values.astype(np.int64) % (1 << VALUE_BITS) << VALUE_BITS * np.arange(_VALUES_PER_WORD)
    return np.column_stack([headers, fields.sum(2)])


def select_pairs(proposals: Ints, headers: Ints) -> np.ndarray:
    """Return whether each proposal's radius is in each anchor's range."""
    log_radii = unpack_words(PROPOSAL, proposals[:, None])["log_radius"]
    limits = unpack_words(ANCHOR_HEADER, headers)
    is_large_enough = log_radii >= limits["min_log_radius"]
    return np.asarray(is_large_enough & (log_radii <= limits["max_log_radius"]))


def _correlate_descriptors(descriptors: Ints, anchors: Nibbles) -> Ints:
    """Return the correlations, indexed [rotation, descriptor, anchor].

    Every sum is an integer below 2**24, so single-precision arithmetic is exact.
    """
    first, second = (
        np.ascontiguousarray(values, np.float32).view(np.complex64)[..., 0]
        for values in (descriptors, anchors)
    )
    spectra = first.transpose(1, 0, 2) @ second.conj().transpose(1, 2, 0)
    phases = np.concatenate([PHASE_COSINES, -PHASE_SINES]).astype(np.float32)
    sums = np.tensordot(phases, np.concatenate([spectra.real, spectra.imag]), (0, 0))
    return np.asarray((sums.astype(np.int32) >> PHASE_FRACTION).clip(0, MAX_CORRELATION))


def match_descriptors(proposals: Ints, descriptors: Ints, headers: Ints, anchors: Nibbles) -> Ints:
    """Return the MATCHES_PER_DESCRIPTOR largest MATCH words of each descriptor, largest first.

    Each anchor in range contributes the largest word of its rotations. A missing word is 0.
    """
    best = np.zeros((len(descriptors), MATCHES_PER_DESCRIPTOR), np.int64)
    rotations = np.arange(ROTATION_COUNT, dtype=np.int32)[:, None, None]
    for start in range(0, len(anchors), _ANCHORS_PER_BLOCK):
        block = np.s_[start : start + _ANCHORS_PER_BLOCK]
        correlations = _correlate_descriptors(descriptors, anchors[block])
        keys = (correlations << ROTATION_BITS | rotations).max(0)
        correlation, rotation = np.divmod(keys, ROTATION_COUNT)
        indices = start + np.arange(keys.shape[1])
        words = pack_words(MATCH, anchor=indices, rotation=rotation, correlation=correlation)
        words *= select_pairs(proposals, headers[block])
        best = -np.sort(-np.hstack([best, words]), 1)[:, :MATCHES_PER_DESCRIPTOR]
    return best
