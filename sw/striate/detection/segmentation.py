"""The object's mask in an enrolled frame."""

from striate_model.errors import InputError
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.segmentation import Segmentation
from striate_model.settings import Kind, Settings

from ..recognition.entry import Entry


def segment_entry(entry: Entry, fit: str) -> Segmentation:
    """Return the `robust` recogniser's segmentation, whichever preset enrolled `entry`.

    Raises InputError if it is empty, which is possible for an entry of the `paper` preset.
    """
    segmentation = RecogniserTrace(entry.colour_frame, Settings(), fit == "crop").segmentation
    if segmentation.kind is Kind.BLANK:
        raise InputError(
            f"the entry {entry.label!r} from {entry.source} has no object that stands out from its "
            "background; remove it with `striate gallery remove`"
        )
    return segmentation
