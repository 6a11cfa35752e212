"""Frame sequences: state persistence, file formats and the video port."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from striate import PROGRAMS, NotSettled, Striate, Template, library
from striate.backends.hardware import HardwareBackend
from striate_model import registers as regs
from striate_sim.bus import SimBus
from support import oracles
from support.builds import MEDIUM, SMALL

MODEL = Striate("model")
MOVING_AVERAGE = Template(B=1, time=0.5, step=0.5)
FRAMES = [np.roll(np.eye(21, 35, dtype=np.uint8) * 200 + 20, 3 * n, 1) for n in range(11)]


@pytest.fixture(scope="module", params=["sim", "model", "reference"])
def backend(request):
    return Striate(request.param)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = [Image.fromarray(frame) for frame in FRAMES]
    for name in ("in.gif", "in.tif", "in.png", "in.webp"):
        images[0].save(name, save_all=True, append_images=images[1:], duration=40, lossless=True)
    np.save("in.npy", FRAMES)
    Path("in").mkdir()
    for number, image in enumerate(images):
        image.save(f"in/frame{number}.png")
    Path("in/.frame3.png").touch()
    Path("average.toml").write_text("B = 1\ntime = 0.5\nstep = 0.5")


def compute_moving_average(frames):
    """Return the expected state of MOVING_AVERAGE after each frame."""
    states = [0]
    for frame in frames:
        states.append((states[-1] + 1 - frame / 127.5) / 2)
    return np.array(states[1:])


def read_frames(path):
    if Path(path).is_dir():
        return np.array([Image.open(file) for file in sorted(Path(path).iterdir())])
    with Image.open(path) as image:
        return np.array([np.array(page.convert("L")) for page in ImageSequence.Iterator(image)])


def test_state_persists_unless_restart_is_set(backend):
    states = [result.state for result in backend.cnn_flow(MOVING_AVERAGE, iter(FRAMES))]
    assert abs(states - compute_moving_average(FRAMES)).max() < 0.003
    results = backend.cnn_flow(MOVING_AVERAGE, FRAMES, FRAMES[0], restart=True)
    for result, frame in zip(results, FRAMES, strict=True):
        assert abs(result.state - (2 - FRAMES[0] / 127.5 - frame / 127.5) / 2).max() < 0.003


@pytest.mark.parametrize(
    "name",
    [name for name, template in library().items() if template.initial_state != "second picture"],
)
def test_library_templates_process_frames_independently(name):
    frames = [oracles.make_blob_image((14, 17), seed) for seed in range(3)]
    for result, frame in zip(MODEL.cnn_flow(name, frames), frames, strict=True):
        assert np.array_equal(result.output, MODEL.cnn(name, frame).output)


@pytest.mark.parametrize("source", ["in.gif", "in.tif", "in.png", "in.webp", "in.npy", "in"])
def test_every_input_format_is_read(striate, source):
    (line,) = striate(f"cnn average.toml {source} -o out.npy --save-state x.npy")
    assert (line["frames"], line["steps"]) == (11, 11)
    assert abs(np.load("out.npy") - compute_moving_average(FRAMES)).max() < 0.003
    assert np.array_equal(np.load("x.npy"), np.load("out.npy")[-1])


@pytest.mark.parametrize("target", ["out.gif", "out.tif", "out.png", "out"])
def test_every_output_format_keeps_repeated_frames(striate, target):
    for _ in range(2):
        striate(f"cnn average.toml in.gif -o {target}")
        assert abs(read_frames(target) - (1 - compute_moving_average(FRAMES)) * 127.5).max() < 1
    striate(f"run motion in.gif -o {target} --set level=254")
    assert read_frames(target).shape == np.shape(FRAMES)
    if target == "out.gif":
        assert Image.open(target).info["duration"] == 40


def test_motion_marks_changed_pixels(backend):
    moving = [result.outputs["moving"] > 0 for result in backend.run_flow("motion", "in.gif")]
    assert np.array_equal(moving, np.diff(FRAMES, axis=0, prepend=FRAMES[:1]) != 0)


def test_retina_channels_respond_to_light_and_dark_spots(backend):
    uniform = np.zeros((15, 15))
    light_spot = uniform.copy()
    light_spot[6:9, 6:9] = -0.5
    frames = [uniform] + [light_spot] * 10 + [uniform] + [-light_spot] * 10
    channels = ["sustained_on", "sustained_off", "transient_on", "transient_off"]
    active_channels = [
        [channel for channel in channels if result.outputs[channel][7, 7] > -0.8]
        for result in backend.run_flow("retina_channels", frames)
    ]
    assert [active_channels[index] for index in (0, 1, 10, 12, 21)] == [
        [],
        ["sustained_on", "transient_on"],
        ["sustained_on"],
        ["sustained_off", "transient_off"],
        ["sustained_off"],
    ]
    assert "transient_off" in active_channels[11]


@pytest.mark.parametrize(
    ("build", "name", "shape"),
    [
        (SMALL, "motion", (32, 32)),
        (SMALL, "motion", (1, 1)),
        (MEDIUM, "retina_channels", (31, 19)),
        (MEDIUM, "motion", (40, 70)),
    ],
)
def test_frames_use_the_video_port_unless_tiled(build, name, shape):
    bus = SimBus(build, seed=3)
    hardware = Striate(HardwareBackend(lambda: bus))
    program = PROGRAMS[name]()
    frames = [oracles.make_grey_image(shape, seed, sigma=0) for seed in range(3)]
    is_tiled = max(shape) > build.size
    for _ in range(2):
        results = zip(
            hardware.run_flow(program, frames), MODEL.run_flow(program, frames), strict=True
        )
        for frame_count, (actual, expected) in enumerate(results, 1):
            np.testing.assert_equal(actual.outputs, expected.outputs)
            assert bus.read(regs.VIDEO_FRAMES.address, 1) == (0 if is_tiled else frame_count)
            with pytest.raises(ValueError, match="sequence is still running"):
                hardware.cnn("edge", frames[0])


def test_two_sequences_can_be_interleaved_in_simulation():
    sim = Striate("sim")
    forward_results = sim.cnn_flow(MOVING_AVERAGE, FRAMES)
    backward_results = sim.cnn_flow(MOVING_AVERAGE, FRAMES[::-1])
    *_, (forward, backward) = zip(forward_results, backward_results, strict=True)
    assert abs(forward.state - compute_moving_average(FRAMES)[-1]).max() < 0.003
    assert abs(backward.state - compute_moving_average(FRAMES[::-1])[-1]).max() < 0.003


def test_single_image_is_repeated_for_every_frame(striate):
    Image.new("L", (35, 21)).save("black.png")
    striate("run keep_marked in.tif black.png -o out.tif", backend="sim")
    assert np.array_equal(read_frames("out.tif") == 0, np.array(FRAMES) < 128)


def test_frame_that_does_not_settle_ends_the_sequence(striate):
    with pytest.raises(NotSettled, match="frame 1: hole_fill did not settle"):
        list(MODEL.cnn_flow("hole_fill", FRAMES, limit=1))
    assert striate("cnn hole_fill in.gif -o out.tif --limit 1", status=1)[0]["frames"] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cnn edge mixed -o out.gif", "b.png: this frame is 9x9, but the first is 35x21"),
        ("cnn edge truncated.gif -o out.gif", "truncated.gif: cannot be used"),
        ("cnn edge empty -o out.gif", "contains no images"),
        ("cnn edge in.gif -o out.bmp", "must end in .gif or"),
        ("cnn edge in.gif -o in.gif", "would be overwritten"),
        ("cnn edge in -o in", "contains an input file"),
        ("cnn edge in.gif -o mixed", "already contains other images, such as a.png"),
        ("cnn edge in.gif -o out.gif --animate a.gif", "for a flow, use -o"),
        ("run keep_marked in.gif short.tif -o out.gif", "the same number of frames"),
    ],
)
def test_invalid_sequence_prints_one_error_and_writes_no_file(striate, command, message):
    for name in ("mixed", "empty"):
        Path(name).mkdir()
    first = Image.fromarray(FRAMES[0])
    first.save("mixed/a.png")
    first.save("short.tif", save_all=True, append_images=[first])
    Image.new("L", (9, 9)).save("mixed/b.png")
    Path("truncated.gif").write_bytes(Path("in.gif").read_bytes()[:-30])
    assert striate(command, status=1) == []
    (error,) = striate.errors
    assert message in error
    assert not [*Path().glob("out*")]
