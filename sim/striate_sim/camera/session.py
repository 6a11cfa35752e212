"""Runs the simulated camera, and interprets what its UART and its display show."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from striate_host.bus import HardwareError, HardwareTimeout
from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.fixed import Frame

from .board import Event, EventKind, SimulatedCamera

_STEP_CYCLES = 15_000
"""Cycles between polls of the events. This is shorter than the display's vertical blanking."""
_BOOT_TIMEOUT_CYCLES = 4 * SYSTEM_HZ
_MESSAGE_TIMEOUT_CYCLES = SYSTEM_HZ // 10
_DETECTION_TIMEOUT_CYCLES = 4 * SYSTEM_HZ
"""This exceeds the time after which the firmware reports that the detector does not respond."""
_ENROLMENT_TIMEOUT_CYCLES = 10 * SYSTEM_HZ
_QUEUED_FRAME_COUNT = 4
"""The sensor is less than this many frames ahead of the results that have been yielded."""


@dataclass(frozen=True)
class Message:
    """One line from the firmware, and the cycles at which its first and last bytes arrived."""

    fields: dict[str, Any]
    start_cycle: int
    end_cycle: int


@dataclass(frozen=True, eq=False)
class FrameResult:
    fields: dict[str, Any]
    latency_cycles: int
    """From the end of the frame's last line at the sensor's pins to the end of its message."""
    picture: Frame
    """A frame of the display that shows this result."""


class CameraSession:
    """Receives the output of `board`, which needs a monitor only for `show_frames`."""

    def __init__(self, board: SimulatedCamera) -> None:
        self.board = board
        self.frame_end_cycles: list[int] = []
        self._has_detector = False
        self._messages: deque[Message] = deque()
        self._line: list[Event] = []
        self._picture_start_cycle: int | None = None
        self._pictures: deque[tuple[int, Frame]] = deque(maxlen=3)

    def _record_event(self, event: Event) -> None:
        match event.kind:
            case EventKind.SERIAL_BYTE:
                self._line.append(event)
                if event.value == ord("\n"):
                    fields = json.loads(bytes(byte.value for byte in self._line))
                    self._messages.append(Message(fields, self._line[0].cycle, event.cycle))
                    self._line = []
            case EventKind.SENSOR_FRAME_END:
                self.frame_end_cycles.append(event.cycle)
            case EventKind.MONITOR_FRAME_START:
                self._picture_start_cycle = event.cycle
            case EventKind.MONITOR_FRAME_END:
                assert self._picture_start_cycle is not None
                self._pictures.append((self._picture_start_cycle, self.board.get_picture()))
                self._picture_start_cycle = None

    def _advance_board(self) -> None:
        self.board.run_cycles(_STEP_CYCLES)
        for event in self.board.take_events():
            self._record_event(event)

    def receive_message(self, timeout_cycles: int | None = None) -> Message:
        """Return the next message. Raises HardwareError if it reports a fault."""
        if timeout_cycles is None:
            timeout_cycles = (
                _DETECTION_TIMEOUT_CYCLES if self._has_detector else _MESSAGE_TIMEOUT_CYCLES
            )
        deadline = self.board.cycles + timeout_cycles
        while not self._messages:
            if self.board.cycles > deadline:
                raise HardwareTimeout(f"the camera printed nothing for {timeout_cycles:,} cycles")
            self._advance_board()
        message = self._messages.popleft()
        if "error" in message.fields:
            leds = self.board.get_leds()
            raise HardwareError(f"{message.fields['error']} (the LEDs show {leds:08b})")
        return message

    def wait_until_ready(self) -> Message:
        message = self.receive_message(_BOOT_TIMEOUT_CYCLES)
        self._has_detector = "templates" in message.fields
        return message

    def _receive_result(self, min_frame_index: int) -> Message:
        while (message := self.receive_message()).fields.get("frame", -1) < min_frame_index:
            pass
        return message

    def trigger_frame(self, yuyv_lines: Frame) -> Message:
        """Return the result of a frame that is sent as in `SimulatedCamera.trigger_frame`."""
        self.board.trigger_frame(yuyv_lines)
        return self._receive_result(len(self.frame_end_cycles))

    def hold_button(self) -> Message:
        """Hold the enrolment button until the firmware reports the outcome, and return that."""
        self.board.set_button(True)
        deadline = self.board.cycles + _ENROLMENT_TIMEOUT_CYCLES
        while "event" not in (message := self.receive_message()).fields:
            if self.board.cycles > deadline:
                raise HardwareTimeout("the camera did not respond to the button")
        self.board.set_button(False)
        return message

    def _wait_for_picture(self, before_cycle: int) -> Frame:
        """Return the last frame that the display began before `before_cycle`."""
        while self._picture_start_cycle is not None and self._picture_start_cycle < before_cycle:
            self._advance_board()
        return [picture for cycle, picture in self._pictures if cycle < before_cycle][-1]

    def wait_for_overlay(self) -> Frame:
        """Return a picture with the detector's last result. The sensor must repeat its frame."""
        # The firmware has drawn a result when it starts to detect the next frame's objects.
        repetition = self._receive_result(0)
        drawn_cycle = repetition.start_cycle - repetition.fields["detection_cycles"]
        while not self._pictures or self._pictures[-1][0] < drawn_cycle:
            self._advance_board()
        return self._pictures[-1][1]

    def show_frames(self, frames: Iterable[Frame]) -> Iterator[FrameResult]:
        """Start the sensor of a ready board, and yield the result of each of the YUYV `frames`."""
        return self._hold_frames(frames) if self._has_detector else self._stream_frames(frames)

    def _hold_frames(self, frames: Iterable[Frame]) -> Iterator[FrameResult]:
        """Show each frame until it has two results, because the detector may skip any frame."""
        for index, frame in enumerate(frames):
            self.board.queue_frame(frame)
            self.board.start_sensor()
            message = self._receive_result(len(self.frame_end_cycles) + 1 if index else 0)
            latency_cycles = message.end_cycle - self.frame_end_cycles[message.fields["frame"]]
            yield FrameResult(message.fields, latency_cycles, self.wait_for_overlay())

    def _stream_frames(self, frames: Iterable[Frame]) -> Iterator[FrameResult]:
        """Show each frame once. Its picture is the last that began before the next result."""
        remaining_frames = iter(frames)
        queued_count = 0
        previous_message = None
        while True:
            frame_index = 0 if previous_message is None else previous_message.fields["frame"]
            for frame in islice(remaining_frames, frame_index + _QUEUED_FRAME_COUNT - queued_count):
                self.board.queue_frame(frame)
                queued_count += 1
            if frame_index == queued_count:
                return
            self.board.start_sensor()
            message = self.receive_message()
            if message.fields["dropped"]:
                raise HardwareError(f"the camera dropped a frame after frame {frame_index}")
            if previous_message:
                latency_cycles = previous_message.end_cycle - self.frame_end_cycles[frame_index]
                picture = self._wait_for_picture(message.start_cycle)
                yield FrameResult(previous_message.fields, latency_cycles, picture)
            previous_message = message
