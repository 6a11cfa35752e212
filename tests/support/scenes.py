"""A small gallery of procedural objects, and a check of detections against the ground truth."""

from functools import cache

from striate import Gallery, Striate
from striate.detection.scoring import score_scene
from striate.images.sprites import draw_gallery_image

LABELS = ("bracket", "hammer", "hook", "card-1")


@cache
def get_gallery():
    gallery = Gallery()
    images = [(draw_gallery_image(label), label, None) for label in LABELS]
    list(Striate("model").enroll_all(gallery, images))
    return gallery


def assert_objects_found(objects, annotations, max_pixels=1.5, max_degrees=2, max_scale_error=0.04):
    """Check that the labelled objects are exactly the annotated ones, in their poses."""
    score = score_scene(objects, annotations)
    assert (score.false_positives, score.false_negatives) == ([], [])
    errors = score.compute_pose_errors()
    assert max(errors["centre"]) <= max_pixels
    assert max(errors["rotation"]) <= max_degrees
    assert max(errors["scale"]) <= max_scale_error
