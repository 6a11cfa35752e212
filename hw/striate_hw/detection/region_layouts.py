"""The items that the region finder's stages exchange. No field can overflow on any frame."""

from amaranth.lib import data

from striate_model.detection.words import PROPOSAL, REGION

from ..bus.register_file import make_register_layout

REGION_RESULT = data.StructLayout(
    {"region": make_register_layout(REGION), "proposal": make_register_layout(PROPOSAL)}
)


def get_label_width(width: int) -> int:
    """Return the bits of a label, and of an index into the labeller's buffers.

    The runs that border on unscanned pixels have at most `width + 1` components.
    """
    return (width + 3).bit_length()


def make_moments_layout(width: int, rows: range) -> data.StructLayout:
    """Return the layout of the model's sums over any subset of the pixels in `rows`."""
    columns = range(width)
    max_square_sum = len(rows) * sum(x * x for x in columns) + width * sum(y * y for y in rows)
    return data.StructLayout(
        {
            "area": range(width * len(rows) + 1),
            "x_sum": range(len(rows) * sum(columns) + 1),
            "y_sum": range(width * sum(rows) + 1),
            "square_sum": range(max_square_sum + 1),
        }
    )


def make_run_moments_layout(width: int, height: int) -> data.StructLayout:
    """Return the layout of the sums over one run, which are largest in the last row."""
    return make_moments_layout(width, range(height - 1, height))


def make_run_layout(width: int, height: int) -> data.StructLayout:
    """Return the layout of a run: a maximal sequence of edge pixels or smooth pixels in a row."""
    return data.StructLayout(
        {
            "last_column": range(width),
            "is_edge": 1,
            "ends_row": 1,
            "square_sum": make_run_moments_layout(width, height)["square_sum"].shape,
        }
    )


def make_action_layout(width: int) -> data.StructLayout:
    """Return the layout of one update to the table of moments, which labels index.

    The operand is the entry `source` if `has_source` is set, and otherwise a run. With
    `has_target`, it is added to the entry `target`, which counts as zero if `is_new` is set.
    With `is_complete`, the operand is a complete component of the colour `is_edge`: a hole if
    `has_target` is set, and otherwise one that touches the border.
    """
    label_width = get_label_width(width)
    return data.StructLayout(
        {
            "source": label_width,
            "target": label_width,
            "has_source": 1,
            "has_target": 1,
            "is_new": 1,
            "is_complete": 1,
            "is_edge": 1,
        }
    )


def make_command_layout(width: int, height: int) -> data.StructLayout:
    """Return the layout of an action and its run, which is undefined with `has_source`."""
    return data.StructLayout(
        {"action": make_action_layout(width), "run": make_run_layout(width, height)}
    )


def make_component_layout(width: int, height: int) -> data.StructLayout:
    """Return the layout of one element of the model's `Components`."""
    return data.StructLayout(
        {"is_smooth": 1, "touches_border": 1, "moments": make_moments_layout(width, range(height))}
    )
