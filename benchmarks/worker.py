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

    def warm(self, case: Case) -> float | None:
        """The seconds that a first call takes, if the system can express the case."""
        function = self._functions[case] = self._system.prepare(case.workload)
        if function is None:
            return None
        self.load(case)
        start = time.perf_counter()
        result = function(*self._arrays)
        seconds = time.perf_counter() - start
        # Taking a sample has its own kernels to compile.
        self._sample(result)
        del result
        self._unload()
        return seconds

    def load(self, case: Case) -> None:
        self._arrays = [self._system.put(*each) for each in case.inputs()]

    def measure(self, case: Case) -> tuple[float, np.ndarray, int]:
        """The median seconds, a sample of a further result, and the bytes of it and the inputs."""
        function, times = self._functions[case], []
        function(*self._arrays)
        while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and sum(times) < _SECONDS):
            start = time.perf_counter()
            function(*self._arrays)
            times.append(time.perf_counter() - start)
        result = function(*self._arrays)
        sample, nbytes = self._sample(result), sum(a.nbytes for a in (result, *self._arrays))
        del result
        self._unload()
        return statistics.median(times), sample, nbytes

    def _sample(self, result: Any) -> np.ndarray:
        """Evenly spaced elements."""
        flat = result.reshape(-1)
        return np.array(self._system.fetch(flat[:: flat.shape[0] // _SAMPLES | 1]))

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
