import pytest

from striate_hw.memory.frame_store import FrameStore


@pytest.mark.parametrize("size", [16, 100, 512])
def test_unsupported_sizes_are_rejected(size):
    with pytest.raises(ValueError, match="size must be"):
        FrameStore(size)
