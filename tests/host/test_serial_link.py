"""The serial link, through the UART pins of a simulated board."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import serial
import serial.rfc2217
from litex.tools.remote.comm_uart import CommUART
from PIL import Image

from striate import HardwareError, Striate
from striate.backends.hardware import HardwareBackend
from striate.images.objects import OBJECTS, draw_object
from striate_host import serial_link, serial_port
from striate_host.bus import BusError, HardwareTimeout
from striate_host.serial_link import HOST_BUFFER_BYTES, SerialBus
from striate_model import registers as regs
from striate_model.settings import CONFIGS, Stage
from striate_sim.uart_board import CLOCK_HZ, SimBoard, get_board_library
from support import frames

RANDOM_WORDS = np.random.default_rng(0).integers(0, 1 << 32, 1024, np.uint32)


@pytest.fixture
def board():
    return SimBoard(get_board_library(CONFIGS["tiny"]))


@contextmanager
def start_board_server(config):
    """Run `striate serve`, and yield the path of its pseudo-terminal."""
    command = [sys.executable, "-m", "striate", "serve", "--config", config, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["port"]
        finally:
            server.terminate()


@pytest.mark.parametrize("word_count", [1, 255, 256, 1024])
def test_written_words_read_back(board, word_count):
    bus = SerialBus(board, "board")
    words = RANDOM_WORDS[:word_count]
    bus.write(regs.FRAME.address, words)
    assert np.array_equal(bus.read(regs.FRAME.address, word_count), words)
    assert bus.cycles > 80 * word_count


@pytest.mark.parametrize("address", [0xFFC, regs.MODE.address, 0x200010, 0x4000_0000])
def test_bus_error_reports_its_address_and_the_next_access_succeeds(board, address):
    bus = SerialBus(board, "board")
    for access in (lambda: bus.read(address, 2), lambda: bus.write(address, RANDOM_WORDS[:2])):
        with pytest.raises(BusError, match=f"{address:#x}"):
            access()
        assert bus.read(regs.ID.address, 1)[0] == regs.IDENTIFIER


@pytest.mark.parametrize(
    ("method_name", "byte_index"), [("write", 1), ("write", 5), ("write", 9), ("read", 2)]
)
def test_bit_error_is_detected(board, monkeypatch, method_name, byte_index):
    bus = SerialBus(board, "board")
    bus.read(0, 1)

    def flip_bit(data):
        corrupted = bytearray(data)
        corrupted[byte_index] ^= 1
        return bytes(corrupted)

    write, read = board.write, board.read
    corrupting_methods = {
        "write": lambda data: write(flip_bit(data)),
        "read": lambda size: flip_bit(read(size)),
    }
    with monkeypatch.context() as patch:
        patch.setattr(board, method_name, corrupting_methods[method_name])
        with pytest.raises(HardwareError, match="a write at 0x180000"):
            bus.write(regs.FRAME.address, RANDOM_WORDS[:4])
    board.wait_for_idle_timeout()
    assert bus.read(regs.ID.address, 1)[0] == regs.IDENTIFIER


def test_queued_accesses_complete_in_order_in_one_round_trip(board):
    bus = SerialBus(board, "board")
    reads = []
    for word_count in (255, 1, 1, 1, 300, 2, 1):
        words = RANDOM_WORDS[len(reads) :][:word_count]
        bus.queue_write(regs.FRAME.address, words)
        reads += [(bus.queue_read(regs.FRAME.address, word_count), words)]
        reads += [(bus.queue_read(regs.FRAME.address, 1), words[:1])]
    for get_words, expected in reads:
        assert np.array_equal(get_words(), expected)
    assert bus.traffic.round_trips == 1


def drop_response_bytes(board, monkeypatch, lost_range):
    """Make the next read lose `lost_range`, as when the host's receive buffer overflows."""
    read = board.read

    def read_with_loss(size):
        monkeypatch.setattr(board, "read", read)
        data = bytearray(read(size))
        del data[lost_range]
        return bytes(data)

    monkeypatch.setattr(board, "read", read_with_loss)


@pytest.mark.parametrize(
    "lost_range", [slice(HOST_BUFFER_BYTES, None), slice(HOST_BUFFER_BYTES, HOST_BUFFER_BYTES + 7)]
)
def test_long_read_recovers_from_a_host_buffer_overflow(board, monkeypatch, lost_range):
    bus = SerialBus(board, "board")
    bus.write(regs.FRAME.address, RANDOM_WORDS)
    drop_response_bytes(board, monkeypatch, lost_range)
    assert np.array_equal(bus.read(regs.FRAME.address, len(RANDOM_WORDS)), RANDOM_WORDS)
    assert bus.read(regs.ID.address, 1)[0] == regs.IDENTIFIER


def test_repeated_read_of_overwritten_data_is_an_error(board, monkeypatch):
    bus = SerialBus(board, "board")
    bus.write(regs.FRAME.address, RANDOM_WORDS)
    get_words = bus.queue_read(regs.FRAME.address, len(RANDOM_WORDS))
    bus.queue_write(regs.FRAME.address, RANDOM_WORDS[1:2])
    drop_response_bytes(board, monkeypatch, slice(HOST_BUFFER_BYTES, None))
    with pytest.raises(HardwareError, match="CRC does not match"):
        get_words()


def test_wait_times_out_and_the_next_access_succeeds(board):
    bus = SerialBus(board, "board")
    assert not bus.wait_for_interrupt(CLOCK_HZ // 2)
    assert CLOCK_HZ // 2 <= bus.cycles < CLOCK_HZ
    assert bus.read(regs.ID.address, 1)[0] == regs.IDENTIFIER
    assert bus.traffic.round_trips == 3


def test_wait_continues_after_the_host_was_suspended(board, monkeypatch):
    clock = SimpleNamespace(seconds=0, sleep=time.sleep, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(serial_link, "time", clock)
    identifiers = []

    def record_identifier(words, elapsed_cycles):
        identifiers.append(words[0])
        if len(identifiers) == 2:
            board.read(3)  # The buffer overflows during the suspension.
            clock.seconds += 60
        return len(identifiers) < 5

    assert not SerialBus(board, "board").poll_words(regs.ID.address, 1, record_identifier)
    assert identifiers == [regs.IDENTIFIER] * 5


def test_interrupted_wait_aborts_the_job_and_the_next_job_succeeds(board):
    def interrupt_job(step_count):
        raise KeyboardInterrupt

    image = frames.make_object_image(size=64)
    striate = Striate(HardwareBackend(lambda: SerialBus(board, "board")))
    with pytest.raises(KeyboardInterrupt):
        striate.cnn("diffusion", image, time=1000, progress=interrupt_job)
    assert not board.busy
    expected = Striate("model").cnn("edge", image)
    assert np.array_equal(striate.cnn("edge", image).state, expected.state)


@pytest.mark.slow
def test_frame_is_reloaded_after_a_corrupted_transfer(monkeypatch):
    board = SimBoard(get_board_library(CONFIGS["full"]))
    striate = Striate(HardwareBackend(lambda: SerialBus(board, "board")))
    image = frames.make_object_image().copy()
    image[128, 128:132] = 77
    write = board.write

    def corrupt_frame(data):
        write(data.replace(bytes([77] * 4), b"\1\2\3\4"))

    with monkeypatch.context() as patch:
        patch.setattr(board, "write", corrupt_frame)
        with pytest.raises(HardwareError, match="CRC does not match"):
            striate.stage(Stage.LOGPOLAR, image)
    expected = Striate("model").stage(Stage.LOGPOLAR, image)
    assert np.array_equal(striate.stage(Stage.LOGPOLAR, image).values, expected.values)


@pytest.mark.parametrize("byte_count", [1, 2, 4, 6, 9, 10])
def test_bridge_discards_a_truncated_command(board, byte_count):
    two_word_write_with_one_word = bytes([1, 2, 0, 6, 0, 0, 1, 2, 3, 4])
    board.exchange_bytes(two_word_write_with_one_word[:byte_count])
    assert board.uart_active
    board.wait_for_idle_timeout()
    assert SerialBus(board, "board").read(regs.ID.address, 1)[0] == regs.IDENTIFIER


def test_missing_subsystem_error_names_a_configuration(board):
    striate = Striate(HardwareBackend(lambda: SerialBus(board, "board")))
    with pytest.raises(HardwareError, match="use the configuration paper"):
        striate.filter("log", frames.make_object_image())


def test_unresponsive_or_missing_port_is_reported(monkeypatch, striate, tmp_path):
    monkeypatch.setattr(serial_port, "RESPONSE_TIMEOUT_SECONDS", 0.2)
    controller_fd, terminal_fd = os.openpty()
    with pytest.raises(HardwareTimeout, match=r"received 0 of 36 bytes.*the board is programmed"):
        SerialBus.open(os.ttyname(terminal_fd), 115_200).read(0, 1)
    os.close(controller_fd)
    os.close(terminal_fd)
    for port, expected_message in (
        (tmp_path / "missing", "No such file"),
        ("loop://", "check "),
        ("rfc2217://127.0.0.1", "Could not open port"),
    ):
        striate("selftest", status=1, backend=f"serial:{port}")
        assert expected_message in striate.errors[0]


def test_low_latency_is_requested(monkeypatch):
    requests = []
    monkeypatch.setattr(serial.Serial, "set_low_latency_mode", lambda _, on: requests.append(on))
    controller_fd, terminal_fd = os.openpty()
    SerialBus.open(os.ttyname(terminal_fd), 115_200).close()
    os.close(controller_fd)
    os.close(terminal_fd)
    assert requests == [True]


def test_port_receives_while_it_sends():
    """The loopback holds 4,096 bytes, so a blocking write would never return."""
    port = serial_port.SerialPort("loop://", 3_000_000)
    data = RANDOM_WORDS.tobytes() * 3
    port.write(data)
    assert port.read(len(data)) == data
    port.close()


def serve_rfc2217_client(listener, board):
    """Connect one client to `board`. A loopback port stands in for the line settings."""
    connection, _ = listener.accept()
    with connection, serial.serial_for_url("loop://") as settings:
        manager = serial.rfc2217.PortManager(settings, SimpleNamespace(write=connection.sendall))
        while data := connection.recv(4096):
            response = board.exchange_bytes(b"".join(manager.filter(data)))
            while response or board.busy:
                connection.sendall(b"".join(manager.escape(response)))
                response = board.exchange_bytes()


def test_template_through_an_rfc2217_server(board):
    image = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_rfc2217_client, args=(listener, board), daemon=True).start()
        striate = Striate(f"serial:rfc2217://127.0.0.1:{listener.getsockname()[1]}@115200")
        actual = striate.cnn("grey_edge", image)
        striate.backend.bus.close()
    assert np.array_equal(actual.state, Striate("model").cnn("grey_edge", image).state)


def test_litex_client_and_selftest_on_a_served_board(striate):
    with start_board_server("tiny") as port:
        client = CommUART(port)
        assert client.read(regs.ID.address) == regs.IDENTIFIER
        client.write(regs.FRAME.address, RANDOM_WORDS[:20].tolist())
        assert client.read(regs.FRAME.address, 20) == RANDOM_WORDS[:20].tolist()
        client.write(regs.FRAME.address, [1, 2, 3], burst="fixed")
        assert client.read(regs.FRAME.address, 2, burst="fixed") == [3, 3]
        assert client.read(regs.FRAME.address + 4) == RANDOM_WORDS[1]
        client.close()

        with serial.Serial(port) as connection:  # a client that disconnects during a command
            connection.write(bytes([1, 200, 0, 6, 0]))
        time.sleep(0.2)
        *checks, summary = striate("selftest", backend=f"serial:{port}@115200")
    assert summary["passed"]
    assert [check["mismatches"] for check in checks] == [0] * 7
    assert all(check["cycles"] for check in checks)


@pytest.mark.slow
def test_recognition_on_a_served_board(striate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("cup", "fish"):
        Image.fromarray(draw_object(OBJECTS[label])).save(f"{label}.png")
    Image.fromarray(frames.make_object_image("fish")).save("query.png")
    striate("enroll gallery.npz cup.png fish.png")
    (expected,) = striate("recognize gallery.npz query.png")
    with start_board_server("full") as port:
        (actual,) = striate("recognize gallery.npz query.png", backend=f"serial:{port}")
        striate("cnn halftone_5x5 cup.png -o output.png", status=1, backend=f"serial:{port}")
    assert "build --config cnn" in striate.errors[0]
    assert actual["label"] == "fish"
    assert actual["nearest"] == expected["nearest"]
    assert 10_000 < actual["cycles"] <= 120_000
