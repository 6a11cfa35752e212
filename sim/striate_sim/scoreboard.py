"""Compares the firmware's results, on any bus, with the integer model's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from striate_host.cnn import CnnFirmware
from striate_host.firmware import Firmware
from striate_host.recogniser import RecogniserFirmware
from striate_model.cnn.array import IntegerArray
from striate_model.cnn.interpreter import ExecutionResult, execute_program
from striate_model.cnn.program import Program
from striate_model.fixed import Floats, Frame
from striate_model.pathway.chain import Trace
from striate_model.pathway.memory import compute_overlaps
from striate_model.recognition.chain import Match, RecogniserTrace
from striate_model.recognition.decision import DecisionRule
from striate_model.recognition.descriptor import EntryTable
from striate_model.recognition.frame import ColourFrame
from striate_model.settings import PAPER_STAGES, Stage


def _check_search(firmware: Firmware, trace: Trace) -> None:
    """Load rotations of the trace's signature as the entries, and check the search's result."""
    signature = trace.compute_output(Stage.SIGNATURE).raw
    entries = np.array([np.roll(signature, index - 3) for index in range(firmware.build.entries)])
    firmware.load_entries(entries)
    firmware.run(Stage.OVERLAPS)
    actual = firmware.read_search_result()
    expected = compute_overlaps(signature, entries)
    np.testing.assert_array_equal(actual.overlaps, expected, "overlaps")
    assert actual.winner == expected.argmax(), f"winner is {actual.winner}, not {expected.argmax()}"


def check_pathway(
    firmware: Firmware,
    frame: Frame,
    stages: Iterable[Stage] = PAPER_STAGES,
    standalone: bool = False,
) -> None:
    """Load `frame`, then run and check each of `stages`. Stage.OVERLAPS overwrites the entries."""
    assert firmware.settings
    trace = Trace.from_frame(frame, firmware.settings, standalone)
    firmware.load_frame(frame)
    for stage in stages:
        if stage is Stage.OVERLAPS:
            _check_search(firmware, trace)
        else:
            firmware.run(stage, standalone)
            actual = firmware.output()
            expected = trace.compute_output(stage)
            np.testing.assert_array_equal(actual.raw, expected.raw, stage.name)
            assert actual.exponent == expected.exponent, (
                f"the exponent of {stage.name} is {actual.exponent}, not {expected.exponent}"
            )
        if stage is Stage.SPECTRUM or (stage > Stage.SPECTRUM and not standalone):
            np.testing.assert_array_equal(firmware.read_low_words(), trace.low_words, "low_words")
        geometry = firmware.read_figure()
        assert geometry == trace.geometry, f"the geometry is {geometry}, not {trace.geometry}"


def check_front_end(
    firmware: Firmware, frame: ColourFrame, full_frame: bool = False
) -> RecogniserTrace:
    """Load a frame into a `robust` build, and check its mask, its measurement and its crop."""
    assert firmware.settings
    recogniser = RecogniserFirmware(firmware)
    trace = RecogniserTrace(frame, firmware.settings, full_frame)
    recogniser.load_frame(frame, full_frame)
    firmware.run(Stage.FIGURE)
    np.testing.assert_array_equal(recogniser.read_mask(), trace.segmentation.to_levels(), "mask")
    actual = recogniser.read_measurement()
    assert actual == trace.measurement, f"{actual} is not {trace.measurement}"
    expected_crop = trace.pathway.compute_output(Stage.FIGURE).raw
    np.testing.assert_array_equal(firmware.output().raw, expected_crop, "crop")
    return trace


def check_descriptor(firmware: Firmware, trace: RecogniserTrace) -> None:
    """Check the descriptor of the frame of `trace`, which must already be loaded."""
    actual = RecogniserFirmware(firmware).compute_descriptor()
    np.testing.assert_equal(vars(actual), vars(trace.compute_descriptor()))


def check_match(
    firmware: Firmware, trace: RecogniserTrace, entries: EntryTable, rule: DecisionRule
) -> Match:
    """Check and return the match. The frame of `trace` and `entries` must already be loaded."""
    recogniser = RecogniserFirmware(firmware)
    recogniser.set_rule(rule)
    firmware.run(Stage.DECISION)
    actual = recogniser.read_match()
    np.testing.assert_equal(vars(actual), vars(trace.match_entries(entries, rule)))
    return actual


def check_execution_result(
    actual: ExecutionResult, program: Program, inputs: dict[str, Floats]
) -> ExecutionResult:
    """Check every field of `actual` except `cycles`, and return it."""
    height, width = next(iter(inputs.values())).shape
    expected = execute_program(program, inputs, IntegerArray((height, width)))
    np.testing.assert_equal(vars(replace(actual, cycles=None)), vars(expected))
    return actual


def check_program(
    firmware: Firmware, program: Program, inputs: dict[str, Floats]
) -> ExecutionResult:
    """Run `program` on the hardware, then check and return its result."""
    height, width = next(iter(inputs.values())).shape
    actual = CnnFirmware(firmware).execute_program(program, inputs, (height, width))
    return check_execution_result(actual, program, inputs)
