"""Reconstructing an image from the associative memory's overlaps."""

import numpy as np

from striate_model.fixed import Floats, Frame
from striate_model.pathway.pooling import SIGNATURE_FRACTION

from .gallery import Gallery


def reconstruct_image(gallery: Gallery, overlaps: Floats) -> Frame:
    """Return the mean of the gallery's frames, weighted by their `overlaps` with the query.

    Raw overlaps are all near 1, and would produce the same blur for any query. Each is therefore
    recomputed with the gallery's mean signature subtracted, and negative ones are set to zero.
    """
    signatures = gallery.signatures / 2**SIGNATURE_FRACTION
    mean = signatures.mean(0)
    centred = signatures - mean
    # <q - m, e - m> = <q, e> - <q, m> - <m, e - m>, and <q, m> is the mean overlap.
    products = overlaps - overlaps.mean() - centred @ mean
    weights = (products / np.linalg.norm(centred, axis=1).clip(1e-9)).clip(0) ** 2
    if not weights.any():  # for example, every signature equals the mean
        weights = np.ones(len(gallery))
    total = np.zeros(gallery.entries[0].frame.shape)
    if overlaps.any():
        for weight, entry in zip(weights / weights.sum(), gallery.entries, strict=True):
            total += weight * entry.frame
    return np.rint(total).astype(np.uint8)
