"""A process pool and a Dask cluster return the serial results, even if a worker crashes."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from PIL import Image

from striate import Executor, Gallery, InputError, Striate
from striate.images.objects import OBJECTS, draw_object
from striate_tools.external import ToolError
from support import frames
from support.worker_faults import get_worker_pid, square_and_crash_once

LABELS = ("cup", "fish", "star")


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture(params=["processes", "dask"])
def executor(request):
    if request.param == "dask":
        return Executor(scheduler=request.getfixturevalue("cluster").scheduler_address)
    return Executor(2)


def test_parallel_commands_match_serial_commands(striate, executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in LABELS:
        for subdirectory, frame in (
            ("gallery", draw_object(OBJECTS[label])),
            ("queries", frames.make_object_image(label)),
        ):
            Path("set", subdirectory, label).mkdir(parents=True)
            Image.fromarray(frame).save(f"set/{subdirectory}/{label}/0.png")
    option = f"--scheduler {executor.scheduler}" if executor.scheduler else "--jobs 2"
    for command in (
        "evaluate set",
        "compare set/queries --template edge",
        "compare set/queries/cup",
    ):
        assert striate(f"{command} {option}") == striate(command)
    striate("enroll serial.npz set/gallery set/gallery --mirror")
    striate(f"enroll parallel.npz set/gallery set/gallery --mirror {option}")
    with np.load("parallel.npz") as actual, np.load("serial.npz") as expected:
        np.testing.assert_equal(dict(actual), dict(expected))


def test_task_is_retried_after_its_worker_crashes(executor, tmp_path):
    marker_path = tmp_path / "crashed_pid"
    task = partial(square_and_crash_once, marker_path)
    assert list(executor.map(task, range(12))) == [number * number for number in range(12)]
    assert int(marker_path.read_text()) != os.getpid()


def test_recognition_completes_after_a_worker_is_killed(executor):
    gallery = Gallery()
    serial = Striate("model")
    entries = [(draw_object(OBJECTS[label]), label, None) for label in LABELS]
    list(serial.enroll_all(gallery, entries))
    queries = [frames.make_object_image(label) for label in LABELS * 4]
    results = Striate("model", executor=executor).recognize_all(gallery, queries)
    first_result = next(results)
    os.kill(get_worker_pid(executor), signal.SIGKILL)
    assert [first_result, *results] == list(serial.recognize_all(gallery, queries))


def test_task_exception_propagates_to_the_caller(executor):
    with pytest.raises(ValueError, match="invalid literal"):
        list(executor.map(int, ["1", "x"]))


def test_task_that_crashes_every_worker_fails():
    with pytest.raises(ToolError, match="worker processes crashed 4 times"):
        list(Executor(2).map(os._exit, [1]))


def test_unshareable_backend_and_invalid_job_count_are_rejected():
    with pytest.raises(InputError, match="can run in parallel"):
        Striate("serial:loop://", executor=Executor(2))
    with pytest.raises(ValueError, match="jobs must be 1 to"):
        Executor(0)
