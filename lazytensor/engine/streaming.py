"""Evaluates work that doesn't fit in memory, a tile at a time."""

from __future__ import annotations

from ..runtime.platform import Platform
from .job import Job
from .routes import Route


def tiled_route(job: Job, target: Platform | None) -> Route | None:
    """The route for a job that reads external arrays or passes the memory limit."""
    return None
