"""Recognition and filtering through the class `Striate`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from striate import Gallery, InputError, Stage, Striate
from striate.images.objects import OBJECTS, UNKNOWN_OBJECT, draw_object
from striate_model.fixed import compute_snr_db
from striate_model.kernels import Gabor, sample_laplacian_of_gaussian, sample_oriented_kernel
from support.frames import make_image_suite, make_object_image, make_uniform_image

MODEL = Striate("model")


def make_gallery(labels, striate=MODEL):
    gallery = Gallery()
    for label in labels:
        striate.enroll(gallery, draw_object(OBJECTS[label]), label)
    return gallery


@pytest.fixture(scope="module")
def gallery():
    return make_gallery(OBJECTS)


@pytest.mark.parametrize("label", OBJECTS)
def test_recognition_is_invariant_to_rotation_scale_and_position(gallery, label):
    for pose in [(37, 0.45, (-70, 60)), (180, 1.15, (0, 0)), (301, 0.7, (40, -30))]:
        assert MODEL.recognize(gallery, make_object_image(label, 256, *pose)).label == label


@pytest.mark.parametrize("backend", ["sim", "model", "reference"])
@pytest.mark.parametrize("labels", [["fish"], ["cup", "fish"]])
def test_small_gallery_accepts_enrolled_object_and_rejects_others(backend, labels):
    striate = Striate(backend)
    gallery = make_gallery(labels, striate)
    accepted = striate.recognize(gallery, make_object_image("fish"))
    assert accepted.label == "fish"
    assert (accepted.cycles is not None) == (backend == "sim")
    assert np.array_equal(striate.reconstruct(gallery, accepted), gallery.entries[-1].frame)
    for image, expected_reason in [
        (draw_object(UNKNOWN_OBJECT), "stranger"),
        (make_uniform_image(255), "empty frame"),
    ]:
        rejected = striate.recognize(gallery, image)
        assert rejected.label is None
        assert rejected.reason.split(":")[0] == expected_reason


def test_threshold_overrides_the_default_but_never_accepts_an_empty_frame(gallery):
    assert MODEL.recognize(gallery, draw_object(UNKNOWN_OBJECT), threshold=0).label in OBJECTS
    assert MODEL.recognize(gallery, make_object_image(), threshold=1).label is None
    assert MODEL.recognize(gallery, make_uniform_image(0), threshold=0).label is None


def test_reconstruction_is_closest_to_the_matching_entry(gallery):
    for entry in gallery.entries:
        recognition = MODEL.recognize(gallery, make_object_image(entry.label))
        reconstruction = MODEL.reconstruct(gallery, recognition).astype(float)
        errors = [abs(reconstruction - other.frame).sum() for other in gallery.entries]
        assert gallery.labels[np.argmin(errors)] == entry.label


@pytest.mark.parametrize("preset", ["robust", "paper"])
def test_large_gallery_is_searched_in_pages(preset):
    model = Striate("model", preset)
    hardware = Striate("sim", preset)
    gallery = make_gallery(OBJECTS, model)
    distractors = [
        replace(
            entry,
            label="distractor",
            descriptor=replace(entry.descriptor, signature=np.roll(entry.signature, shift)),
        )
        for shift in range(1, 14)
        for entry in gallery.entries
    ]
    entries = gallery.entries[:5] + distractors + gallery.entries[5:]
    large_gallery = replace(gallery, entries=entries)
    for label in ("tree", "key"):
        query = make_object_image(label, shift=(0, 0))
        actual = hardware.recognize(large_gallery, query)
        expected = model.recognize(large_gallery, query)
        assert actual.nearest[0].label == label
        assert replace(actual, cycles=None) == expected
        assert np.array_equal(actual.overlaps, expected.overlaps)


def test_enroll_skips_a_duplicate_and_rejects_an_empty_frame():
    gallery = make_gallery(["cup", "cup"])
    assert len(gallery) == 1
    with pytest.raises(InputError, match="empty frame"):
        MODEL.enroll(gallery, make_uniform_image(80), "grey")


def test_hologram_classifies_a_rotated_object():
    striate = Striate("model", "paper")
    hologram = striate.hologram(draw_object(parts) for parts in OBJECTS.values())
    query = make_object_image("star", 256, 70, 1, (0, 0))
    template = striate.stage(Stage.TEMPLATE, query).values
    assert list(OBJECTS)[hologram.overlaps(template).argmax()] == "star"


@pytest.mark.parametrize("backend", ["sim", "model", "reference"])
def test_standalone_filters_match_scipy(backend):
    striate = Striate(backend, "paper")
    frame = make_image_suite()["photo"]
    image = frame.astype(float)
    # The LoG core wraps horizontally, and replicates the top and bottom rows.
    tiled_log = ndimage.convolve(np.tile(image, 3), sample_laplacian_of_gaussian(), mode="nearest")
    gabor_kernels = [sample_oriented_kernel(Gabor(), angle, 10) for angle in (0, np.pi / 2)]
    gabor_responses = [ndimage.convolve(image, kernel, mode="wrap") for kernel in gabor_kernels]
    expected_outputs = {
        "log": tiled_log[:, 256:512],
        "spectrum": abs(np.fft.fft2(image)),
        "gabor": np.abs(gabor_responses).max(axis=0),
    }
    for name, expected in expected_outputs.items():
        assert compute_snr_db(striate.filter(name, frame, orientations=2).values, expected) > 45


@pytest.mark.parametrize("arguments", [("fpga",), ("model", "fast")])
def test_unknown_backend_or_preset_is_rejected(arguments):
    with pytest.raises(InputError, match="must be one of"):
        Striate(*arguments)
