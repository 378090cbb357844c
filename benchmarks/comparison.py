"""Times every system on every case, one at a time, and checks each result against the first's."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .cases import Case
from .worker import serve

# The largest error allowed, as a share of the largest value, for each width of float.
TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-10}
# Beside a GPU, the peers that compile slowly do so in this many processes each.
_SHARDS = {"jax.jit": 5, "torch.compile": 5}


@dataclass
class Row:
    name: str
    nbytes: int = 0
    """The inputs and the result, each moved once."""
    seconds: dict[str, float] = field(default_factory=dict)
    first: dict[str, float] = field(default_factory=dict)


class _Remote:
    def __init__(self, name: str, gpu: bool) -> None:
        self.name = name
        self._connection, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=serve, args=(name, gpu, theirs)).start()

    def ask(self, method: str, *arguments: Any) -> Any:
        """The answer, or `None` after reporting why there is none."""
        self._connection.send((method, arguments))
        answer = self._connection.recv()
        if isinstance(answer, Exception):
            print(f"{self.name}: {answer}", file=sys.stderr)
            return None
        return answer

    def close(self) -> None:
        self._connection.send(None)


def compare(cases: list[Case], systems: list[str], gpu: bool) -> tuple[list[Row], dict[str, str]]:
    """A row for each case, and each system's version. The first system is the reference."""
    shards = {name: min(_SHARDS.get(name, 1), len(cases)) if gpu else 1 for name in systems}
    remotes = [(_Remote(name, gpu), k) for name in systems for k in range(shards[name])]
    rows = {case: Row(case.name) for case in cases}
    try:
        with ThreadPoolExecutor(len(remotes)) as pool:
            found = pool.map(lambda pair: pair[0].ask("version"), remotes)
            versions = {remote.name: v for (remote, _), v in zip(remotes, found, strict=True) if v}

            def warm(remote: _Remote, shard: int) -> dict[Case, float]:
                own = cases[shard :: shards[remote.name]] if remote.name in versions else []
                firsts = {case: remote.ask("warm", case) for case in own}
                return {case: first for case, first in firsts.items() if first is not None}

            firsts = list((pool.map if gpu else map)(warm, *zip(*remotes, strict=True)))
            for case, row in rows.items():
                able = [
                    (r, f[case]) for (r, _), f in zip(remotes, firsts, strict=True) if case in f
                ]
                row.first = {remote.name: first for remote, first in able}
                list(pool.map(lambda pair, case=case: pair[0].ask("load", case), able))
                _measure(case, row, [remote for remote, _ in able])
                times = ", ".join(f"{name} {1e3 * s:.3g}" for name, s in row.seconds.items())
                print(f"{case.name}: {times}", file=sys.stderr, flush=True)
    finally:
        for remote, _ in remotes:
            remote.close()
    return list(rows.values()), versions


def _measure(case: Case, row: Row, remotes: list[_Remote]) -> None:
    reference = None
    for remote in remotes:
        if (answer := remote.ask("measure", case)) is None:
            continue
        seconds, sample, nbytes = answer
        if reference is None:
            reference, row.nbytes = sample, nbytes
        error = np.abs(sample.astype(float) - reference).max() / np.abs(reference).max()
        if error <= TOLERANCES.get(reference.itemsize, 0):
            row.seconds[remote.name] = seconds
        else:
            print(f"{remote.name} is WRONG on {case.name}: off by {error:.2g}", file=sys.stderr)
