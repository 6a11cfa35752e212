"""Timing a task, and the result of one benchmark."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
from scipy import fft
from threadpoolctl import threadpool_limits

from striate_tools.external import ToolError

CPU_COUNT = os.cpu_count() or 1
_TRIAL_COUNT = 5

Task = Callable[[Any], object]


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of the benchmark table. Each rate is in `unit` per second."""

    workload: str
    input: str
    """A description of the input, such as its size."""
    unit: str
    striate_rate: float
    baseline: str = ""
    """The baseline's name, or an empty string if there is no baseline."""
    one_core_rate: float | None = None
    """The baseline's rate on one CPU."""
    all_cores_rate: float | None = None
    """The baseline's rate on all the CPUs."""
    target: float | None = None
    """The minimum `ratio`, or the minimum `striate_rate` if there is no baseline."""
    accuracy: float | None = None
    """Striate's `accuracy_metric`, for recognition and detection."""
    baseline_accuracy: float | None = None
    accuracy_metric: str = "top-1"

    @property
    def ratio(self) -> float | None:
        """Striate's rate divided by the baseline's rate on one CPU."""
        return self.striate_rate / self.one_core_rate if self.one_core_rate else None

    @property
    def meets_target(self) -> bool | None:
        if self.target is None:
            return None
        return bool((self.ratio or self.striate_rate) >= self.target)

    def to_json(self) -> dict[str, Any]:
        return {
            "work": self.workload,
            "input": self.input,
            "unit": self.unit,
            "striate": self.striate_rate,
            "peer": self.baseline,
            "one_core": self.one_core_rate,
            "all_cores": self.all_cores_rate,
            "target": self.target,
            "accuracy": self.accuracy,
            "peer_accuracy": self.baseline_accuracy,
            "ratio": self.ratio,
            "met": self.meets_target,
        }


class WorkloadMismatchError(ToolError):
    """A timed task did not perform the expected work, so its rate is not comparable."""


def check_workload(is_correct: object, implementation_name: str) -> None:
    if not is_correct:
        raise WorkloadMismatchError(f"{implementation_name} did not produce the expected result")


class BaselineRates(NamedTuple):
    """A baseline's name, and its rates in items per second."""

    name: str
    one_core: float
    all_cores: float


@dataclass(frozen=True)
class Stopwatch:
    """Measures rates in items per second. It uses the best trial, which favours the baselines."""

    seconds: float
    """The total duration of the trials for one rate."""

    def _measure_best_rate(self, run_batch: Callable[[], object], batch_size: int) -> float:
        """Return the best trial's rate. There is at least one trial, of at least one batch."""
        deadline = time.perf_counter() + self.seconds
        best_rate = 0.0
        while best_rate == 0 or time.perf_counter() < deadline:
            start_time = time.perf_counter()
            trial_deadline = start_time + self.seconds / _TRIAL_COUNT
            batch_count = 0
            while batch_count == 0 or time.perf_counter() < trial_deadline:
                run_batch()
                batch_count += 1
            rate = batch_count * batch_size / (time.perf_counter() - start_time)
            best_rate = max(best_rate, rate)
        return best_rate

    def measure_one_core(self, task: Task, items: Sequence[Any]) -> float:
        cv2.setNumThreads(1)
        with threadpool_limits(1):
            return self._measure_best_rate(lambda: list(map(task, items)), len(items))

    def measure_all_cores(self, task: Task, items: Sequence[Any]) -> float:
        """Return the better rate of the libraries' internal threads and of one task per CPU."""
        cv2.setNumThreads(CPU_COUNT)
        with fft.set_workers(CPU_COUNT):
            library_rate = self._measure_best_rate(lambda: list(map(task, items)), len(items))
        cv2.setNumThreads(1)
        batch = list(items) * CPU_COUNT
        with threadpool_limits(1), ThreadPoolExecutor(CPU_COUNT) as pool:
            pool_rate = self._measure_best_rate(lambda: list(pool.map(task, batch)), len(batch))
        return max(library_rate, pool_rate)

    def measure_fastest(self, tasks: Mapping[str, Task], items: Sequence[Any]) -> BaselineRates:
        """Return the name and the rates of the task that is fastest on one CPU."""
        rates = {name: self.measure_one_core(task, items) for name, task in tasks.items()}
        name = max(rates, key=rates.__getitem__)
        return BaselineRates(name, rates[name], self.measure_all_cores(tasks[name], items))
