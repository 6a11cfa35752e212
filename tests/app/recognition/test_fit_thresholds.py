from PIL import Image

from striate.recognition.fit_thresholds import measure_set
from striate_model.recognition.thresholds import THRESHOLDS, ThresholdModel
from support import frames


def test_the_rates_follow_the_thresholds(tmp_path):
    for name in ("cup", "fish", "key", "boat"):
        for part, pose in (("gallery", (0, 0.7, (0, 0))), ("queries", (100, 0.5, (20, 10)))):
            (tmp_path / part / name).mkdir(parents=True)
            image = Image.fromarray(frames.make_camera_image(name, pose=pose))
            image.save(tmp_path / part / name / "0.png")
    measured = measure_set(tmp_path)
    assert measured.compute_rates(THRESHOLDS) == (1, 0, 1)
    assert measured.compute_rates(ThresholdModel(base_distance=0)) == (0, 0, 1)
    assert measured.compute_rates(ThresholdModel(base_distance=1, max_ratio=1)) == (1, 0, 0)
