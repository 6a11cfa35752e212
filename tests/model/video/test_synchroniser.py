"""The model of frame synchronisation."""

import numpy as np
import pytest

from striate_model.video.core import FrameFormat
from striate_model.video.synchroniser import list_beats, synchronise_frames
from support.video_faults import FRAME_FAULTS

FORMAT = FrameFormat(9, 8)
FRAME = np.arange(FORMAT.pixel_count).reshape(FORMAT.shape)
EXPECTED_ERRORS = {
    "lost pixel": {"short_lines": 1},
    "extra pixel": {"long_lines": 1},
    "lost first pixel": {"missing_starts": 1},
    "lost last pixel": {"short_frames": 1},
    "line of one pixel": {"short_lines": 1},
    "short last line": {"short_lines": 1},
    "long last line": {"long_lines": 1},
    "missing tlast": {"long_lines": 1, "short_frames": 1},
    "missing last tlast": {"long_lines": 1},
    "early tlast": {"short_lines": 2, "missing_starts": 1},
    "missing tuser": {"missing_starts": 1},
    "early tuser": {"short_frames": 2, "short_lines": 1},
    "frame of one pixel": {"short_lines": 1, "short_frames": 1},
    "short frame": {"short_frames": 1},
    "long frame": {"missing_starts": 1},
}


@pytest.mark.parametrize("fault", FRAME_FAULTS)
def test_a_fault_is_counted_and_does_not_affect_the_next_frame(fault):
    beats = FRAME_FAULTS[fault](list_beats(FRAME + 100), FORMAT.width) + list_beats(FRAME)
    result = synchronise_frames(beats, FORMAT)
    assert len(result.frames) == sum(beat.tuser for beat in beats)
    assert np.array_equal(result.frames[-1], FRAME)
    errors = {name: count for name, count in result.error_counts.items() if count}
    assert errors == EXPECTED_ERRORS[fault]


def test_a_lost_pixel_affects_only_the_rest_of_its_line():
    beats = FRAME_FAULTS["lost pixel"](list_beats(FRAME), FORMAT.width)
    expected = FRAME.copy()
    expected[1, 2:-1] += 1
    assert np.array_equal(synchronise_frames(beats, FORMAT).frames, [expected])
