"""The log-polar map, equations 1 to 5 and the pooled signature, in floating point."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..fixed import Floats, Frame
from ..kernels import Complexes, OrientedKernel, sample_oriented_kernel
from ..map_format import MapFormat
from ..pathway.compact_gabor import MAX_SQUARED_DISTANCE
from ..settings import Settings
from .figure import Figure, find_figure


def sample_log_polar(
    image: Floats, map_format: MapFormat, x: float, y: float, outer_radius: float
) -> Floats:
    """Return bilinear samples around (`x`, `y`), indexed [ring, angle]; zero outside `image`."""
    angles = 2 * np.pi * np.arange(map_format.size) / map_format.size
    points = np.outer(outer_radius * map_format.ring_radii, np.exp(1j * angles))
    return interpolate_image(image, x + points.real, y + points.imag)


def interpolate_image(image: Floats, x: Floats, y: Floats) -> Floats:
    """Return bilinear samples of an image that is zero outside its bounds."""
    height, width = image.shape
    column, x_fraction = np.divmod(np.clip(x, -1, width) + 1, 1)
    row, y_fraction = np.divmod(np.clip(y, -1, height) + 1, 1)
    i, j = row.astype(int), column.astype(int)
    padded = np.pad(image, (1, 2))
    top = padded[i, j] * (1 - x_fraction) + padded[i, j + 1] * x_fraction
    bottom = padded[i + 1, j] * (1 - x_fraction) + padded[i + 1, j + 1] * x_fraction
    return np.asarray(top * (1 - y_fraction) + bottom * y_fraction)


def apply_log_filter(image: Floats, kernel: Floats) -> Floats:
    """Convolve with a 5x5 `kernel` (equation 2). The end rows are replicated, and columns wrap."""
    padded = np.pad(np.pad(image, ((2, 2), (0, 0)), "edge"), ((0, 0), (2, 2)), "wrap")
    windows = sliding_window_view(padded, (5, 5))
    return np.asarray(np.einsum("ijkl,kl->ij", windows, kernel[::-1, ::-1]))


def compute_modulus(image: Floats, take_root: bool) -> Floats:
    """Return the modulus of the 2-D FFT of `image`, or its square root with `take_root`."""
    modulus = np.abs(np.fft.fft2(image))
    return np.sqrt(modulus) if take_root else modulus


@lru_cache(maxsize=2)
def _compute_frequency_responses(
    kernel: OrientedKernel, orientations: int, size: int, is_compact: bool
) -> list[Floats]:
    """Return each orientation's frequency response, which is real as the kernel is Hermitian."""
    radius = min(size // 2 - 1, 24)
    offsets = np.arange(-radius, radius + 1)
    support = offsets**2 + offsets[:, None] ** 2 <= (MAX_SQUARED_DISTANCE if is_compact else np.inf)
    responses = []
    for index in range(orientations):
        plane = np.zeros((size, size), complex)
        plane[np.ix_(offsets, offsets)] = support * sample_oriented_kernel(
            kernel, np.pi * index / orientations, radius
        )
        responses.append(np.fft.fft2(plane).real.copy())
    return responses


def compute_gabor_energy(
    image: Floats, kernel: OrientedKernel, orientations: int, is_compact: bool = False
) -> Floats:
    """Return the maximum response modulus over the orientations (equations 4 and 5).

    As in the paper, each orientation takes one inverse FFT. With `is_compact`, the kernel is
    truncated to the taps of the reduced map's core.
    """
    transform = np.fft.fft2(image)
    energy = np.zeros(image.shape)
    for response in _compute_frequency_responses(kernel, orientations, len(image), is_compact):
        np.maximum(energy, np.abs(np.fft.ifft2(transform * response)), out=energy)
    return energy


def compute_signature(template: Floats, map_format: MapFormat) -> Floats:
    """Mean-pool the first quarter of the rows, take square roots, and scale to unit length.

    The pools' mean is added before the square root. The root's slope is unbounded at zero, so
    without that offset the smallest pools, which hold mostly noise, would have the most influence.
    """
    height, width = map_format.pool_shape
    rows = template[: map_format.pooled_row_count]
    pools = rows.reshape(-1, height, map_format.size // width, width).mean((1, 3)).ravel()
    roots = np.sqrt(pools + pools.mean())
    return np.asarray(roots / (np.linalg.norm(roots) or 1))


def compute_overlaps(query: Floats, entries: Floats) -> Floats:
    """Return the inner product of the unit vector `query` with each normalised row of `entries`."""
    return np.asarray(entries @ query / np.linalg.norm(entries, axis=1).clip(1e-30))


class Trace:
    """The pathway's stages for one frame, each computed on first use.

    Each stage is an attribute, named after its Stage in lower case. With `standalone`, the input of
    the LoG filter, of the FFT and of the Gabor filter is the image instead of the previous stage.
    """

    def __init__(
        self, geometry: Figure, settings: Settings, map_format: MapFormat, standalone: bool = False
    ) -> None:
        self.geometry = geometry
        self.figure = geometry.image
        self._settings = settings
        self._format = map_format
        self._standalone = standalone

    @classmethod
    def from_frame(cls, frame: Frame, settings: Settings, standalone: bool = False) -> Trace:
        """Return a trace of the paper's pathway, whose log-polar map has the frame's size."""
        geometry = find_figure(frame, settings.rules, settings.find_figure and not standalone)
        return cls(geometry, settings, MapFormat.from_frame_size(len(frame)), standalone)

    @cached_property
    def logpolar(self) -> Floats:
        return sample_log_polar(
            self.figure, self._format, self.geometry.x, self.geometry.y, self.geometry.outer_radius
        )

    @cached_property
    def log(self) -> Floats:
        source = self.figure if self._standalone else self.logpolar
        return apply_log_filter(source, np.array(self._settings.log_kernel))

    @cached_property
    def weighted(self) -> Floats:
        return self.log * self._format.ring_radii[:, None] ** self._settings.ring_power

    @cached_property
    def spectrum(self) -> Floats:
        source = self.figure if self._standalone else self.weighted
        return compute_modulus(source, self._settings.root_spectrum)

    @property
    def low_bins(self) -> Complexes:
        columns = np.fft.rfft(self.weighted)[:, : self._format.low_shape[1]]
        return np.fft.fft(columns, axis=0)[self._format.low_rows]

    @cached_property
    def inverse(self) -> Floats:
        return np.fft.ifft2(self.spectrum).real

    @cached_property
    def template(self) -> Floats:
        source = self.figure if self._standalone else self.inverse
        return compute_gabor_energy(
            source,
            self._settings.gabor_kernel,
            self._settings.orientations,
            self._format.has_compact_gabor,
        )

    @cached_property
    def signature(self) -> Floats:
        return compute_signature(self.template, self._format)
