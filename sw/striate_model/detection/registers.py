"""The registers through which the camera's firmware drives the detector.

Each core has a start register, which may be written while that core is idle. It samples the other
registers that it uses at that moment. Cores may run at the same time, except for these pairs:

| cores | shared resource |
| --- | --- |
| loader, blob finder | the SDRAM port for images |
| matcher, verifier | the SDRAM port for the gallery |
| describer, matcher | the descriptors |
| verifier, any other except the blob finder | the pyramid's two ports |
| loader, describer or region finder | the pyramid's contents |
"""

from enum import IntEnum

from ..bitfields import Field, format_enum_values
from ..camera.frame_buffer import SDRAM_BYTES
from ..registers import Access, Register
from .geometry import ANGLE_BITS
from .gradients import MAGNITUDE_BITS, NOISE_THRESHOLDS
from .verification import POSITION_BITS
from .words import MATCH, PROPOSAL, REGION, WEIGHTS


class Operation(IntEnum):
    """The verifier's jobs. Each reads its points from `gallery_source`."""

    VERIFY = 0
    """The source holds a POINT and a GAINS for each edge point, and then the interior points."""
    COUNT_COVERED = 1
    COVER = 2


REGISTERS: list[Register] = []
_GO = Field("go", 1, "write 1 to start")
_LEVEL = Field("level", 2, "the pyramid's level")
_ADDRESS = Field("address", (SDRAM_BYTES - 1).bit_length(), "of a word in the SDRAM, in bytes")


def _add_register(name: str, access: Access, *fields: Field) -> None:
    REGISTERS.append(Register(name, fields, 4 * len(REGISTERS), access))


def _add_pose_registers(prefix: str, access: Access) -> None:
    for axis in "xy":
        _add_register(f"{prefix}_{axis}", access, Field("value", POSITION_BITS, "", signed=True))
    _add_register(f"{prefix}_angle", access, Field("value", ANGLE_BITS, ""))
    _add_register(f"{prefix}_log_radius", access, Field("value", 11, ""))


_add_register(
    "status",
    Access.READ,
    Field("loader_busy", 1, "until the pyramid and the SDRAM have been written"),
    Field("regions_busy", 1, "until the last region is in the queue"),
    Field("blobs_busy", 1, "until the last blob is in the queue"),
    Field("describer_busy", 1, "until the descriptor is stored"),
    Field("matcher_busy", 1, "until the matches can be read"),
    Field("verifier_busy", 1, "until the results can be read, or the cells are covered"),
    Field("has_region", 1, "`region` and `region_proposal` are valid"),
    Field("has_blob", 1, "`blob` is valid"),
    Field("describer_ready", 1, "it can accept another proposal, even while it is busy"),
    Field("is_probe_covered", 1, "the cell that `probe` selects is covered"),
)
_add_register("image_source", Access.READ_WRITE, _ADDRESS)
_add_register("image_destination", Access.READ_WRITE, _ADDRESS)
# The loader writes the next level's image, unless this level is the last. For level 0 it also
# clears the coverage map, and sets the noise counts.
_add_register("loader_start", Access.WRITE, _LEVEL, _GO)
for _index, _threshold in enumerate(NOISE_THRESHOLDS):
    _add_register(
        f"noise_count_{_index}", Access.READ, Field("value", 17, f"pixels that reach {_threshold}")
    )
_add_register("blobs_start", Access.WRITE, _LEVEL, _GO)
_add_register("blob", Access.READ, *PROPOSAL.fields)
_add_register(
    "regions_start", Access.WRITE, Field("threshold", MAGNITUDE_BITS, "an edge's magnitude"), _GO
)
_add_register("region", Access.READ, *REGION.fields)
_add_register("region_proposal", Access.READ, *PROPOSAL.fields)
_add_register(
    "dequeue",
    Access.WRITE,
    Field("region", 1, "write 1 to remove the first region"),
    Field("blob", 1, "write 1 to remove the first blob"),
)
_add_register(
    "weights", Access.WRITE, *WEIGHTS.fields, Field("magnitude", MAGNITUDE_BITS, "the row"), _GO
)
_add_register("proposal", Access.READ_WRITE, *PROPOSAL.fields)
_add_register("describer_start", Access.WRITE, Field("index", 6, "of the descriptor"), _GO)
_add_register("gallery_source", Access.READ_WRITE, _ADDRESS)
_add_register(
    "matcher_start",
    Access.WRITE,
    Field("anchor_count", 16, "at least 1"),
    Field("descriptor_count", 7, "1 to 64"),
    _GO,
)
_add_register(
    "match_index",
    Access.READ_WRITE,
    Field("rank", 2, "0 for the best match"),
    Field("descriptor", 6, "its index"),
)
_add_register("match", Access.READ, *MATCH.fields)
_add_pose_registers("pose", Access.READ_WRITE)
_add_register(
    "verifier_start",
    Access.WRITE,
    Field("argument", 16, "the minimum agreement for verify; else the point count, at least 1"),
    Field("operation", 2, format_enum_values(Operation)),
    _LEVEL,
    _GO,
)
_add_pose_registers("refined", Access.READ)
_add_register(
    "edge_sums",
    Access.READ,
    Field("agreement", 16, "as in Verification"),
    Field("count", 7, "as in Verification"),
)
_add_register(
    "point_count", Access.READ, Field("value", 16, "visible interior points, or covered points")
)
_add_register("expected_energy", Access.READ, Field("value", 18, "as in Verification"))
_add_register("actual_energy", Access.READ, Field("value", 18, "as in Verification"))
_add_register("cross_energy", Access.READ, Field("value", 23, "as in Verification", signed=True))
_add_register(
    "probe",
    Access.READ_WRITE,
    Field("column", 7, "of a cell of the coverage map"),
    Field("row", 6, "of that cell"),
)
