"""Decides where and how a job runs."""

from __future__ import annotations

from ..runtime.platform import Platform
from .job import Job
from .routes import Direct, Route
from .streaming import tiled_route

_SMALL = Direct("the work is too small to repay a plan")
_SPARSE = Direct("the result needs few of the graph's elements", by_regions=True)


def place(job: Job, target: Platform | None, trial: bool = False) -> Route:
    """The route for a job. A `trial` leaves no trace in the running totals that steer selection."""
    if job.extensive and (tiled := tiled_route(job, target)):
        return tiled
    return _SPARSE if job.sparse else _SMALL
