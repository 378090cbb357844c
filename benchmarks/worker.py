"""One system in a process of its own, so that no two share threads, memory pools or caches."""

import statistics
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from .cases import Case
from .systems import ON_CPU, ON_GPU

_SAMPLES = 250_000
_LEAST_RUNS, _MOST_RUNS, _SECONDS = 5, 41, 0.4


class Worker:
    def __init__(self, name: str, gpu: bool) -> None:
        self._system = (ON_GPU if gpu else ON_CPU)[name]()
        self._functions: dict[Case, Any] = {}
        self._arrays: list[Any] = []

    def version(self) -> str:
        return self._system.version

    def load(self, paths: list[str]) -> None:
        self._arrays = [
            self._system.put(np.load(path, mmap_mode="r").view(np.ndarray)) for path in paths
        ]

    def warm(self, case: Case, paths: list[str]) -> float | None:
        """The seconds that a first call takes, if the system can express the case."""
        function = self._functions[case] = self._system.prepare(case.workload)
        if function is None:
            return None
        self.load(paths)
        start = time.perf_counter()
        function(*self._arrays)
        seconds = time.perf_counter() - start
        self._unload()
        return seconds

    def measure(self, case: Case) -> tuple[float, np.ndarray, int]:
        """The median seconds, evenly spaced elements of the result, and the result's bytes."""
        function, times = self._functions[case], []
        flat = function(*self._arrays).reshape(-1)
        sample = np.array(self._system.fetch(flat[:: flat.shape[0] // _SAMPLES | 1]))
        nbytes = flat.shape[0] * sample.itemsize
        del flat
        while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and sum(times) < _SECONDS):
            start = time.perf_counter()
            function(*self._arrays)
            times.append(time.perf_counter() - start)
        self._unload()
        return statistics.median(times), sample, nbytes

    def _unload(self) -> None:
        self._arrays = []
        self._system.release()


def serve(name: str, gpu: bool, connection: Connection) -> None:
    """Answer each `(method, arguments)` with its result, or with an exception."""
    worker = None
    while (request := connection.recv()) is not None:
        try:
            worker = worker or Worker(name, gpu)
            connection.send(getattr(worker, request[0])(*request[1]))
        except Exception as error:
            missing = isinstance(error, ImportError) or type(error).__name__ == "PlatformError"
            connection.send(RuntimeError(str(error) if missing else traceback.format_exc()[-1500:]))
