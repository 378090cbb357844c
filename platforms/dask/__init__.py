"""The `dask` platform: the workers of the current `distributed.Client`."""

import os
import pickle
import socket
import sys
from collections.abc import Callable
from typing import Any

from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.platform import Platform
from lazytensor.runtime.settings import settings


class Cluster(Platform):
    """Takes whole tiles from the engine. Their results come back to host memory."""

    name = "dask"
    description = "the workers of the current distributed.Client"
    automatic = False

    def prepare(self, graph: Any) -> Any:
        raise PlatformError(
            "the dask platform compiles nothing: each worker compiles its own tiles"
        )

    def threads(self) -> int:
        """How many tasks the cluster runs at once. An empty one may be about to grow."""
        return sum(_client().nthreads().values()) or 1

    def submit(self, task: Callable[[], Any]) -> Any:
        """Start a task, returning its future.

        The task's blocks go through the scheduler rather than being scattered, so that it can be
        run again if its worker dies.
        """
        import cloudpickle
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return _client().submit(tile, cloudpickle.dumps(task), _process(), pure=False)


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def tile(task: bytes, client: tuple[str, int]) -> Any:
    """Runs on a worker, which sees all of its machine's cores but owns only its threads' share."""
    from distributed import get_worker

    if _process() != client:
        settings.threads = get_worker().state.nthreads
    return pickle.loads(task)()


def _client() -> Any:
    # Importing distributed takes half a second, and there is no client unless someone has.
    distributed = sys.modules.get("distributed")
    try:
        if distributed is not None:
            return distributed.default_client()
    except ValueError:
        pass
    raise PlatformError(
        'there is no Dask client: pip install "dask[distributed]", and create a '
        "distributed.Client first"
    )


_CLUSTER = Cluster()


def discover() -> list[Platform]:
    _client()
    return [_CLUSTER]
