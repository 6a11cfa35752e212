"""The gallery's file: a NumPy `.npz` with no pickle. Formats 1 and 2 are read, and 3 is written."""

import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from striate_model.fixed import Frame
from striate_model.map_format import REDUCED_FORMAT, MapFormat
from striate_model.recognition.descriptor import PATCH_SHAPE, PHASES_SHAPE, Descriptor
from striate_model.recognition.frame import MIN_SIDE, get_chroma_shape

from ..images.io import FILTER_SIDE, FIT_MODES, FRAME_SIZE, FULL_FRAME_BOX, Box
from .entry import Entry, PaperDescriptor

FORMAT = 3
_PAPER_FORMAT = MapFormat.from_frame_size(FRAME_SIZE)
_CHROMA_SHAPE = get_chroma_shape(FRAME_SIZE, FRAME_SIZE)
_UNKNOWN_LIMITS = (-1, -1)
Columns = dict[str, tuple[str, tuple[int, ...]]]
"""For each array with a row per entry, its type and the shape of a row."""
_IMAGE_COLUMNS: Columns = {
    "frames": ("uint8", (FRAME_SIZE, FRAME_SIZE)),
    "zooms": ("float64", ()),
    "boxes": ("uint16", (4,)),
    "has_chroma": ("bool", ()),
    "chroma": ("uint8", _CHROMA_SHAPE),
}
_ROBUST_COLUMNS: Columns = {
    "signatures": ("uint16", (REDUCED_FORMAT.signature_length,)),
    "phases": ("int8", PHASES_SHAPE),
    "patches": ("int8", PATCH_SHAPE),
    "colours": ("int16", (4,)),
    "radii": ("uint32", ()),
    "max_distances": ("int16", (2,)),
}
_PAPER_COLUMNS: Columns = {
    "signatures": ("uint16", (_PAPER_FORMAT.signature_length,)),
    "bins": ("complex64", _PAPER_FORMAT.low_shape),
}


def _get_row(entry: Entry, name: str) -> Any:
    """Return an entry's row of the named array."""
    rows, columns = entry.box
    match name:
        case "frames":
            return entry.frame
        case "zooms":
            return entry.zoom
        case "boxes":
            return rows.start, rows.stop, columns.start, columns.stop
        case "has_chroma":
            return entry.chroma is not None
        case "chroma":
            padded = np.zeros(_CHROMA_SHAPE, np.uint8)
            if entry.chroma is not None:
                padded[: len(entry.chroma), : entry.chroma.shape[1]] = entry.chroma
            return padded
        case "max_distances":
            return entry.max_distances or _UNKNOWN_LIMITS
    attributes = {
        "signatures": "signature",
        "patches": "patch",
        "colours": "colour",
        "radii": "radius",
    }
    return getattr(entry.descriptor, attributes.get(name, name))


def write_gallery(file: BinaryIO, header: dict[str, str], entries: Sequence[Entry]) -> None:
    """Write one row at a time, so that a large gallery is not copied in memory."""
    descriptor_types = {type(entry.descriptor) for entry in entries}
    columns = dict(_IMAGE_COLUMNS)
    if descriptor_types == {Descriptor}:
        columns |= _ROBUST_COLUMNS
    elif descriptor_types == {PaperDescriptor}:
        columns |= _PAPER_COLUMNS
    small_arrays = {
        "striate_gallery": np.array(FORMAT),
        **{name: np.array(text) for name, text in header.items()},
        "labels": np.array([entry.label for entry in entries], str),
        "sources": np.array([entry.source for entry in entries], str),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in small_arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        for name, (dtype, shape) in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                description = {
                    "descr": np.dtype(dtype).str,
                    "fortran_order": False,
                    "shape": (len(entries), *shape),
                }
                np.lib.format.write_array_header_1_0(member, description)
                for entry in entries:
                    member.write(np.asarray(_get_row(entry, name), dtype).tobytes())


def _read_columns(arrays: Any, columns: Columns, count: int) -> list[np.ndarray]:
    loaded = [arrays[name] for name in columns]
    for name, array, (dtype, shape) in zip(columns, loaded, columns.values(), strict=True):
        if (array.dtype.name, array.shape) != (dtype, (count, *shape)):
            raise ValueError(
                f"{name} is {array.shape} {array.dtype}, not {(count, *shape)} {dtype}"
            )
    return loaded


def find_unpadded_box(frame: Frame) -> Box:
    """Return the part of a frame of format 1 or 2 that is not padding.

    Those formats centred an image, shrunk to FILTER_SIDE, on a constant level. An image that was
    not shrunk cannot be distinguished from an object on that level, so its whole frame is used.
    """
    is_content = frame != frame[0, 0]
    if not is_content.any():
        return FULL_FRAME_BOX
    lines = (np.flatnonzero(is_content.any(axis)) for axis in (1, 0))
    spans = [(int(indices[0]), int(indices[-1] - indices[0]) + 1) for indices in lines]
    lengths = [length for _, length in spans]
    is_centred = all(first == (FRAME_SIZE - length) // 2 for first, length in spans)
    if not is_centred or max(lengths) != FILTER_SIDE or min(lengths) < MIN_SIDE:
        return FULL_FRAME_BOX
    rows, columns = (slice(first, first + length // 2 * 2) for first, length in spans)
    return rows, columns


def _read_images(arrays: Any, version: int, fit: str, count: int) -> list[tuple[Any, ...]]:
    """Return each entry's frame, zoom, box and chroma."""
    if version < 3:
        names = ["frames", "zooms"][:version]
        frames, *zooms = _read_columns(
            arrays, {name: _IMAGE_COLUMNS[name] for name in names}, count
        )
        boxes = [find_unpadded_box(frame) if fit == "pad" else FULL_FRAME_BOX for frame in frames]
        return list(
            zip(
                frames,
                zooms[0].tolist() if zooms else [1] * count,
                boxes,
                [None] * count,
                strict=True,
            )
        )
    images = []
    for frame, zoom, box, has_chroma, chroma in zip(
        *_read_columns(arrays, _IMAGE_COLUMNS, count), strict=True
    ):
        top, bottom, left, right = box.tolist()
        height, width, _ = get_chroma_shape(bottom - top, right - left)
        blocks = chroma[:height, :width] if has_chroma else None
        images.append((frame, float(zoom), np.s_[top:bottom, left:right], blocks))
    return images


def _read_descriptors(arrays: Any, count: int) -> list[tuple[Any, ...]]:
    """Return each entry's descriptor and, if it has them, its accepted distances."""
    if "bins" in arrays:
        signatures, bins = _read_columns(arrays, _PAPER_COLUMNS, count)
        return [
            (PaperDescriptor(*row),) for row in zip(signatures.astype(np.int64), bins, strict=True)
        ]
    signatures, phases, patches, colours, radii, limits = _read_columns(
        arrays, _ROBUST_COLUMNS, count
    )
    rows = zip(signatures, phases, patches, colours.astype(np.int64), radii.tolist(), strict=True)
    return [
        (Descriptor(*row), None if limit[0] < 0 else tuple(limit))
        for row, limit in zip(rows, limits.tolist(), strict=True)
    ]


def read_gallery(arrays: Any, version: int) -> tuple[dict[str, str], list[Entry]]:
    """Return the header and the entries. Entries of an older format have no descriptors."""
    header = {name: str(arrays[name]) for name in ("fit", "preset", "recipe")}
    labels, sources = arrays["labels"], arrays["sources"]
    if (
        header["fit"] not in FIT_MODES
        or {labels.dtype.kind, sources.dtype.kind} != {"U"}
        or labels.ndim != 1
    ):
        raise ValueError("fit, labels or sources is invalid")
    count = len(labels)
    images = _read_images(arrays, version, header["fit"], count)
    descriptors: list[tuple[Any, ...]] = [()] * count
    if version == FORMAT and header["recipe"] and count:
        descriptors = _read_descriptors(arrays, count)
    else:
        header["recipe"] = ""
    rows = zip(labels.tolist(), sources.tolist(), images, descriptors, strict=True)
    entries = [
        Entry(label, source, *image, *descriptor) for label, source, image, descriptor in rows
    ]
    if not all(entry.zoom > 0 and entry.colour_frame for entry in entries):
        raise ValueError("zooms must be positive")
    return header, entries
