"""The paper's complete templates per second, against OpenCV and SciPy."""

from collections.abc import Iterator

from striate_model.fixed import compute_snr_db
from striate_model.settings import Build, Settings, Stage
from striate_sim.bus import SimBus

from ..backends.hardware import HardwareBackend
from ..baselines.pathway import FFT_LIBRARIES, PathwayBaseline
from .inputs import Random, apply_random_pose, make_textured_object
from .measurement import BenchmarkResult, Stopwatch, check_workload

_TARGET_RATIO = 2.5
_MIN_SNR_DB = 20


def measure_template(
    random: Random, stopwatch: Stopwatch, build: Build, clock_hz: float, orientations: int
) -> Iterator[BenchmarkResult]:
    """Compare with the paper's method in the faster library, then with Striate's method."""
    settings = Settings(orientations=orientations)
    frame = apply_random_pose(random, make_textured_object(random))
    output = HardwareBackend(lambda: SimBus(build)).run_pathway(frame, settings, Stage.TEMPLATE)
    assert output.cycles

    baselines = {name: PathwayBaseline(settings, name) for name in FFT_LIBRARIES}
    full_tasks = {name: baseline.compute_template for name, baseline in baselines.items()}
    half_tasks = {"SciPy, with Striate's symmetry": baselines["SciPy"].compute_half_template}
    for tasks, target in ((full_tasks, _TARGET_RATIO), (half_tasks, None)):
        fastest = stopwatch.measure_fastest(tasks, [frame])
        actual = tasks[fastest.name](frame)
        expected = output.values[:, : actual.shape[1]]
        snr_db = compute_snr_db(actual / actual.max(), expected / expected.max())
        check_workload(snr_db > _MIN_SNR_DB, fastest.name)
        yield BenchmarkResult(
            "whole template",
            input=f"{orientations} orientations",
            unit="frames",
            striate_rate=clock_hz / output.cycles,
            baseline=fastest.name,
            one_core_rate=fastest.one_core,
            all_cores_rate=fastest.all_cores,
            target=target,
        )
