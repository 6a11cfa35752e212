"""Random frames and entries for the `robust` recogniser's benches and tests."""

import numpy as np
from scipy.ndimage import gaussian_filter

from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.descriptor import EntryTable
from striate_model.recognition.frame import ColourFrame, get_chroma_shape
from striate_model.settings import Settings

Random = np.random.Generator


def make_object_frame(
    random: Random, shape: tuple[int, int], background: int = 150, has_colour: bool = True
) -> ColourFrame:
    """Return an off-centre, concave object of shaded rectangles, clear of the frame's margin."""
    height, width = shape
    luma = np.full(shape, background, np.uint8)
    chroma = np.full(get_chroma_shape(height, width), 128, np.uint8)
    extents = np.array(shape)
    for corner, size in (
        ((0.3, 0.3), (0.4, 0.15)),
        ((0.55, 0.3), (0.15, 0.4)),
        ((0.3, 0.4), (0.1, 0.15)),
    ):
        top, left = ((corner + random.uniform(-0.03, 0.03, 2)) * extents).astype(int)
        rows, columns = (size * random.uniform(0.9, 1.1, 2) * extents).astype(int) + 1
        level = (background + random.integers(60, 196)) % 256
        luma[top : top + rows, left : left + columns] = level
        blocks = np.s_[top // 4 : (top + rows) // 4, left // 4 : (left + columns) // 4]
        chroma[blocks] = random.integers(90, 166, 2)
    return ColourFrame(luma, chroma if has_colour else None)


def make_enclosed_frame(random: Random, shape: tuple[int, int]) -> ColourFrame:
    """Return an object on a low-contrast rectangle near two sides, so segmentation retries."""
    luma = make_object_frame(random, shape, 120, has_colour=False).luma
    rectangle = luma[2:-10, 2:-10]
    rectangle[rectangle == 120] += 12
    luma[-1, :4] = 0  # the border is then not uniform
    return ColourFrame(luma)


def make_random_frame(random: Random, size: int) -> ColourFrame:
    """Return a frame of any shape and background, with rectangles anywhere, and often noise."""
    height, width = (2 * random.integers(4, size // 2 + 1, 2)).tolist()
    if random.random() < 0.6:
        height, width = size - 2 * int(random.integers(3)), size - 2 * int(random.integers(3))
    background = random.choice([0, 10, 30, 140, 230, 245, 255, 255])
    luma = np.full((height, width), background) + np.arange(width) * random.choice([0, 0, -1])
    chroma = np.full(get_chroma_shape(height, width), 128)
    for _ in range(random.integers(7)):
        top, left, rows, columns = random.integers(
            (0, 0, 2, 2), (height, width, size // 2, size // 2)
        )
        level = random.choice([0, 255, *random.integers(256, size=2)])
        luma[top : top + rows, left : left + columns] = level
        if random.random() < 0.5:
            blocks = np.s_[top // 4 : (top + rows) // 4, left // 4 : (left + columns) // 4]
            chroma[blocks] = random.integers(256, size=2)
    noisy = luma + random.normal(0, random.choice([0, 0, 1, 4, 10]), luma.shape)
    has_colour = random.random() < 0.6
    return ColourFrame(
        noisy.clip(0, 255).astype(np.uint8), chroma.astype(np.uint8) if has_colour else None
    )


def make_blob_frame(random: Random, shape: tuple[int, int]) -> ColourFrame:
    """Return coloured blobs with irregular outlines, holes and thin parts, anywhere in a frame."""
    field = gaussian_filter(random.normal(size=shape), random.uniform(1.5, 4))
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - random.uniform(0.3, 0.7, (2, 1, 1))
    is_inside = field / field.std() > 14 * (x**2 + y**2) - 1
    background = random.choice([5, 120, 180, 255])
    luma = np.where(is_inside, (background + random.integers(60, 196)) % 256, background)
    blocks = is_inside[::4, ::4, None]
    colours = random.integers(60, 196, 2) + random.integers(-3, 4, get_chroma_shape(*shape))
    return ColourFrame(luma.astype(np.uint8), np.where(blocks, colours, 128).astype(np.uint8))


def rotate_frame(frame: ColourFrame) -> ColourFrame:
    """Return `frame` rotated 90 degrees anticlockwise."""
    return ColourFrame(
        np.rot90(frame.luma), None if frame.chroma is None else np.rot90(frame.chroma)
    )


def make_entries(random: Random, frames: list[ColourFrame], settings: Settings) -> EntryTable:
    """Return the frames' descriptors, with random labels and limits."""
    return EntryTable.from_descriptors(
        [RecogniserTrace(frame, settings).compute_descriptor() for frame in frames],
        random.integers(3, size=len(frames)),
        random.integers(100, 600, (len(frames), 2)),
    )
