"""The detector's per-pixel and per-sample stages, as the schedule calls them."""

from typing import Protocol

import numpy as np

from ..fixed import Frame, Ints, Mask
from .blobs import BLOB_LEVELS, propose_blobs
from .descriptor import compute_harmonics, quantise_descriptors
from .gradients import DIRECTION_BITS, count_noisy_pixels
from .matcher import match_descriptors
from .noise import NoiseProfile
from .pyramid import GradientPyramid
from .regions import propose_regions
from .template import AnchorTable
from .verification import Verification, verify_poses


class Stages(Protocol):
    """The stages for one half-size frame. Arguments and results are in the RTL's formats."""

    def count_noisy_pixels(self) -> list[int]: ...

    def propose_regions(self, threshold: int) -> tuple[Ints, Ints]: ...

    def propose_blobs(self) -> Ints: ...

    def match_proposals(
        self, proposals: Ints, anchors: AnchorTable, profile: NoiseProfile
    ) -> Ints: ...

    def verify_poses(
        self,
        poses: Ints,
        levels: Ints,
        edges: Ints,
        interiors: Ints,
        profile: NoiseProfile,
        min_agreement: int,
    ) -> Verification: ...

    def get_coverage(self, x: Ints, y: Ints) -> Mask: ...

    def cover_cells(self, x: Ints, y: Ints) -> None: ...


class IntegerStages:
    """The bit-exact models of the RTL's cores."""

    def __init__(self, frame: Frame) -> None:
        self.pyramid = GradientPyramid(frame)

    def count_noisy_pixels(self) -> list[int]:
        return count_noisy_pixels(self.pyramid.images[0])

    def propose_regions(self, threshold: int) -> tuple[Ints, Ints]:
        return propose_regions(self.pyramid.levels[0] >> DIRECTION_BITS, threshold)

    def propose_blobs(self) -> Ints:
        images = self.pyramid.images
        return np.concatenate([propose_blobs(images[level], level) for level in BLOB_LEVELS])

    def match_proposals(self, proposals: Ints, anchors: AnchorTable, profile: NoiseProfile) -> Ints:
        harmonics = compute_harmonics(self.pyramid, proposals, profile.weight_words)
        descriptors = quantise_descriptors(harmonics)
        return match_descriptors(proposals, descriptors, anchors.headers, anchors.descriptors)

    def verify_poses(
        self,
        poses: Ints,
        levels: Ints,
        edges: Ints,
        interiors: Ints,
        profile: NoiseProfile,
        min_agreement: int,
    ) -> Verification:
        weights = profile.weight_words
        return verify_poses(self.pyramid, poses, levels, edges, interiors, weights, min_agreement)

    def get_coverage(self, x: Ints, y: Ints) -> Mask:
        return self.pyramid.sample_gradients(x, y, 0).is_covered

    def cover_cells(self, x: Ints, y: Ints) -> None:
        self.pyramid.cover_cells(x, y)
