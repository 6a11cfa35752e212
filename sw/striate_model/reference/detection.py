"""The detector's stages in floats. The modules of `..detection` explain each.

A position, a gradient or a similarity is a complex number, x + jy. Only the arguments and the
results have the RTL's formats, so that one schedule and one set of templates serve both levels.
"""

import numpy as np
from scipy import ndimage

from ..detection import blobs, descriptor, matcher, regions
from ..detection.geometry import LOG_FRACTION, POSITION_FRACTION
from ..detection.gradients import NOISE_THRESHOLDS, decode_magnitude
from ..detection.noise import NoiseProfile
from ..detection.pyramid import CELL_SHIFT, LEVEL_COUNT
from ..detection.template import AnchorTable
from ..detection.verification import Verification
from ..detection.words import (
    MATCH,
    PROPOSAL,
    PROPOSAL_LOG_FRACTION,
    PROPOSAL_POSITION_FRACTION,
    pack_words,
    unpack_words,
)
from ..fixed import Floats, Frame, Ints, Mask, quantise_values
from ..kernels import Complexes
from .detection_verification import verify_poses


def _pack_proposals(centres: Complexes, radii: Floats, strengths: Ints | int = 0) -> Ints:
    log_radii = quantise_values(np.log2(radii), PROPOSAL_LOG_FRACTION)
    return pack_words(
        PROPOSAL,
        x=quantise_values(centres.real, PROPOSAL_POSITION_FRACTION),
        y=quantise_values(centres.imag, PROPOSAL_POSITION_FRACTION),
        log_radius=log_radii.clip(regions.MIN_LOG_RADIUS, regions.MAX_LOG_RADIUS),
        strength=strengths,
    )


def _propose_level_blobs(image: Floats, level: int) -> Ints:
    blurs = [
        ndimage.correlate(image, np.outer(kernel, kernel), mode="nearest")
        for kernel in blobs.make_gaussian_kernels()
    ]
    responses = abs(np.diff(blurs, axis=0)) * 2**blobs.BLUR_FRACTION
    indices = np.array(blobs.find_peaks(responses, blobs.MIN_RESPONSE))
    peaks = responses[*indices]
    vertices = []
    for index, step in zip(indices, np.eye(3, dtype=int)[..., None], strict=True):
        rise, fall = peaks - responses[*indices - step], peaks - responses[*indices + step]
        vertices.append(index + (rise - fall) / (2 * (rise + fall) + 1e-9))
    scale, row, column = vertices
    radii = blobs.SCALE_RADII[0] * np.exp2(level + (scale - 1) / blobs.SCALES_PER_OCTAVE)
    strengths = quantise_values(np.log2(peaks * np.sqrt(radii)), blobs.STRENGTH_FRACTION)
    strengths = (strengths - blobs.STRENGTH_OFFSET).clip(0, blobs.MAX_STRENGTH)
    return _pack_proposals((column + 0.5 + 1j * (row + 0.5)) * 2**level, radii, strengths)


class FloatStages:
    """Implements `Stages` with unquantised images, gradients, descriptors and poses."""

    def __init__(self, frame: Frame) -> None:
        self.images = [frame.astype(np.float64)]
        while len(self.images) < LEVEL_COUNT:
            image = self.images[-1]
            self.images.append(image.reshape(len(image) // 2, 2, -1, 2).mean((1, 3)))
        self.gradients = [
            (ndimage.sobel(image, 1) + 1j * ndimage.sobel(image, 0)) / 8 for image in self.images
        ]
        self._coverage = np.zeros([side >> CELL_SHIFT for side in frame.shape], bool)

    def _locate_pixels(self, positions: Complexes) -> tuple[Ints, Ints, Mask]:
        height, width = self.images[0].shape
        rows, columns = (np.floor(part).astype(int) for part in (positions.imag, positions.real))
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return rows * is_inside, columns * is_inside, is_inside

    def sample_gradients(self, positions: Complexes, levels: Ints) -> tuple[Complexes, Mask]:
        """Return the gradient at each position, which is 0 if it is not visible, and the mask."""
        rows, columns, is_inside = self._locate_pixels(positions)
        is_visible = is_inside & ~self._coverage[rows >> CELL_SHIFT, columns >> CELL_SHIFT]
        samples = np.zeros(positions.shape, complex)
        for level in np.unique(levels):
            selected = is_visible & (levels == level)
            samples[selected] = self.gradients[level][
                rows[selected] >> level, columns[selected] >> level
            ]
        return samples, is_visible

    def count_noisy_pixels(self) -> list[int]:
        kernel = np.outer([1, -2, 1], [1, -2, 1])
        response = abs(ndimage.correlate(self.images[0], kernel, mode="nearest"))
        return [int(np.sum(response >= threshold)) for threshold in NOISE_THRESHOLDS]

    def propose_regions(self, threshold: int) -> tuple[Ints, Ints]:
        is_edge = abs(self.gradients[0]) >= decode_magnitude(np.array(threshold - 0.5))
        components = regions.measure_components(is_edge)
        centres = (components.x_sum + 1j * components.y_sum) / components.area
        radii = np.sqrt(components.square_sum / components.area - abs(centres) ** 2)
        radii *= 2 ** (regions.OUTER_RADIUS_LOG / 2**LOG_FRACTION)
        return components.pack_regions(), _pack_proposals(np.add(centres, 0.5 + 0.5j), radii)

    def propose_blobs(self) -> Ints:
        levels = blobs.BLOB_LEVELS
        return np.concatenate([_propose_level_blobs(self.images[level], level) for level in levels])

    def compute_harmonics(self, proposals: Ints, profile: NoiseProfile) -> Complexes:
        """Return each proposal's unscaled descriptor, indexed [proposal, harmonic, lane]."""
        fields = unpack_words(PROPOSAL, proposals[:, None, None])
        centres = (fields["x"] + 1j * fields["y"]) / 2**PROPOSAL_POSITION_FRACTION
        log_radii = fields["log_radius"] / 2**PROPOSAL_LOG_FRACTION
        log_radii = log_radii - descriptor.RING_LOG_OFFSETS[:, None] / 2**LOG_FRACTION
        levels = np.floor(log_radii - descriptor.RING_LOG_LIMIT / 2**LOG_FRACTION + 1).astype(int)
        angles = np.linspace(0, 2 * np.pi, descriptor.RING_ANGLE_COUNT, endpoint=False)
        positions = centres + np.exp2(log_radii) * np.exp(1j * angles)
        gradients, _ = self.sample_gradients(positions, levels.clip(0, LEVEL_COUNT - 1))
        samples = profile.compute_weights("descriptor", np.abs(gradients))
        samples = samples * np.exp(2j * (np.angle(gradients) - angles))
        bands = samples.reshape(len(proposals), descriptor.BAND_COUNT, -1, len(angles)).sum(2)
        band_steps = np.arange(descriptor.BAND_COUNT)[:, None] * descriptor.RING_LOG_STEP
        bins = np.fft.fft(bands * np.exp2(band_steps / 2**LOG_FRACTION)).swapaxes(1, 2)
        harmonics = np.arange(descriptor.HARMONIC_COUNT)
        conjugates = bins[:, -harmonics].conj() * (harmonics > 0)[:, None]
        return np.concatenate([bins[:, harmonics], conjugates], 2)

    def match_proposals(self, proposals: Ints, anchors: AnchorTable, profile: NoiseProfile) -> Ints:
        values = np.ascontiguousarray(self.compute_harmonics(proposals, profile)).view(np.float64)
        values *= descriptor.TARGET_SUM / (abs(values).sum((1, 2), keepdims=True) + 1e-9)
        descriptors = values.clip(-descriptor.MAX_VALUE, descriptor.MAX_VALUE).view(complex)
        stored = anchors.descriptors @ np.array([1, -1j])
        in_range = matcher.select_pairs(proposals, anchors.headers)
        words = np.zeros((len(proposals), matcher.MATCHES_PER_DESCRIPTOR), np.int64)
        for row, query, is_allowed in zip(words, descriptors, in_range, strict=True):
            spectra = np.einsum("akl,kl->ak", stored, query)
            correlations = (spectra @ np.exp(1j * matcher.ROTATION_PHASES)).real
            peaks = correlations.max(1) * is_allowed
            best = np.argsort(-peaks)[: len(row)]
            row[: len(best)] = pack_words(
                MATCH,
                anchor=best,
                rotation=correlations[best].argmax(1),
                correlation=peaks[best].clip(0, matcher.MAX_CORRELATION).astype(int),
            )
        return words

    def verify_poses(
        self,
        poses: Ints,
        levels: Ints,
        edges: Ints,
        interiors: Ints,
        profile: NoiseProfile,
        min_agreement: int,
    ) -> Verification:
        def sample_gradients(positions: Complexes) -> tuple[Complexes, Mask]:
            return self.sample_gradients(positions, levels[:, None])

        return verify_poses(
            sample_gradients, poses, levels, edges, interiors, profile, min_agreement
        )

    def get_coverage(self, x: Ints, y: Ints) -> Mask:
        rows, columns, is_inside = self._locate_pixels((x + 1j * y) / 2**POSITION_FRACTION)
        return np.asarray(is_inside & self._coverage[rows >> CELL_SHIFT, columns >> CELL_SHIFT])

    def cover_cells(self, x: Ints, y: Ints) -> None:
        rows, columns, is_inside = self._locate_pixels((x + 1j * y) / 2**POSITION_FRACTION)
        self._coverage[rows[is_inside] >> CELL_SHIFT, columns[is_inside] >> CELL_SHIFT] = True
