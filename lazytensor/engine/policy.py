"""Decides when a pending tensor runs, and what an evaluation stores. `evaluation` carries it out.

A pending tensor runs when a value is asked of it: by a read, a conversion, a loan (which takes all
the storage under a view, unless that is vast), a function that runs in NumPy, or a result whose
shape depends on values. Otherwise it runs only:

1. when its graph has grown too deep (`is_overgrown`);
2. when it keeps alive half as much memory again as it would take itself (`_burdensome`): along
   with an evaluation of the same arrays (`_companions`), or once such arrays pile up (`Backlog`);
3. when it can fail, and NumPy's error belongs to the call that makes it (`is_checked_at_once`, and
   all arithmetic while `errstate` asks for more than a warning);
4. when hot work has waited for it long enough (`is_worth_buying`). That is work on arrays under
   `EAGER_SIZE` in a loop, which NumPy runs at once, so that its own results are never pending;
5. when `jit` takes it or returns it, or it is pinned to another device.

An evaluation stores what was asked for, and of the other nodes (`completed`):

1. those that are still wanted and inexact, so that a tensor has one value;
2. those that are still wanted and carry a loop's state;
3. those that are still wanted and whose rent has reached their price: computing them again and
   again has cost as much as storing them, so no sequence of reads costs much more than that;
4. those that are still wanted and computed whole, if nobody asked for the evaluation;
5. the reductions and library calls under a wanted node that stays pending;
6. all that are still wanted, if every array is small and NumPy makes them anyway;
7. every result of a factorisation, since one call makes them all (`_siblings`).

Rules 2 and 4 foresee a read, so they pass over a node whose like went unread on earlier passes
(`fates`). A result takes the memory of an array that a write has replaced or a loop has let go
of, if nothing will read that array again (`_donors`). Nothing is done beyond what was asked unless
it `is_affordable`.

What is stored is ruled on once for each kind of graph and standing of its nodes (`_ruling`), so a
loop's later steps only look the ruling up.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Sequence

from ..compiler.plan.graph import call_of
from ..ops.graph import pending, reachable
from ..ops.indexed import Scatter
from ..ops.leaves import Constant, External
from ..ops.library import Routine
from ..ops.movement import Mapped
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..ops.patchwork import Update
from ..ops.reduction import Reduce, Scan
from ..runtime.platform import Platform
from ..runtime.settings import settings
from . import fates
from .costs import EAGER_SIZE, MOST_UNASKED, MOST_UNWATCHED, NODE_BYTES, REGION_NODE, STORE_ELEMENT
from .history import keeping
from .job import Job
from .ownership import is_awaited, is_held, owns_memory, pending_readers

# The longest chain of pending nodes; and of those that end in a large array which a loop writes,
# since each of its steps is a kernel to plan.
MOST_DEPTH = 1024
MOST_WRITTEN_DEPTH = 32
# The bytes that may be stored between two looks at what pending tensors keep alive.
BACKLOG_BYTES = 32 << 20
# Element-operations: a fraction of a second.
MOST_UNINTERRUPTED = 2**30

Places = tuple[int, ...]
# All that the rules for storing ask of a node's state, besides whether it is wanted.
_STANDING = operator.attrgetter("state.rent", "state.replaced", "state.reach", "state.fate")


# When


def is_affordable(node: Op) -> bool:
    """Whether a node may be computed whole and stored, though nobody asked for that."""
    return node.state.reach <= MOST_UNASKED and node.nbytes <= settings.memory_limit // 2


def is_overgrown(node: Op, rewritten: bool) -> bool:
    """Whether a graph is too deep. `rewritten` says that its tensor is written again and again."""
    limit = MOST_WRITTEN_DEPTH if rewritten and node.size >= LARGE_SIZE else MOST_DEPTH
    if node.state.depth <= limit or not is_affordable(node):
        return False
    # Depths still count the nodes that have been evaluated since.
    for each in pending([node]):
        if each.buffer is None:
            each.state.depth = 1 + max([source.state.depth for source in each.inputs], default=0)
    # A long graph near its limit would be measured again and again. A short one may soon be read.
    return node.state.depth > min(limit, MOST_DEPTH // 2)


def is_checked_at_once(node: Op) -> bool:
    """Whether a node's error belongs to its call: a factorisation's, or a check's of few values."""
    return isinstance(node, Routine) or node.size < LARGE_SIZE


def is_worth_buying(node: Op, rent: float) -> bool:
    """Whether recording hot work, for want of a node's values, has cost as much as they would."""
    reach = node.state.reach
    if reach < EAGER_SIZE or node.size >= EAGER_SIZE:
        return rent + REGION_NODE * node.state.depth >= reach
    # Only the small nodes are work that could have run at once. They come first.
    found, seen, price = [node], {node}, 0
    for each in found:
        if each.state.buffer is None:
            rent += REGION_NODE * (each.size < EAGER_SIZE and bool(each.state.inputs))
            price += each.work
            if price > 2 * rent + MINOR * REGION_NODE:
                return False
            found += [source for source in each.state.inputs if source not in seen]
            seen.update(each.state.inputs)
    return rent >= price


def _charges(arrays: Sequence[Op], ignored: Container[Op], most_readers: float) -> dict[Op, float]:
    """How many of some arrays' bytes each pending tensor keeps alive.

    No tensor holds the arrays. Each one's bytes are passed on in equal shares to its readers, and
    by those to theirs, until they reach nodes that are held.
    """
    readers: dict[Op, list[Op]] = {}

    def follow(node: Op) -> list[Op]:
        nonlocal most_readers
        ends = node.state.is_claimed or len(node.state.readers) > most_readers
        readers[node] = [] if ends else [r for r in pending_readers(node) if r not in ignored]
        most_readers -= len(readers[node])
        return readers[node]

    charges = defaultdict(float, {array: float(array.nbytes) for array in arrays})
    reached = reachable(arrays, follow)
    for node in reached:
        for reader in readers[node]:
            charges[reader] += charges[node] / len(readers[node])
    return {node: charges[node] for node in reached if node.state.is_claimed}


def _burdensome(charges: dict[Op, float]) -> list[Op]:
    return [n for n, charge in charges.items() if charge >= 1.5 * n.nbytes and is_affordable(n)]


class Backlog:
    """The process's stored arrays, which are looked through when enough new ones have come."""

    def __init__(self) -> None:
        self._arrays: list[weakref.ref[Op]] = []
        self._room = BACKLOG_BYTES

    def admit(self, node: Op) -> None:
        if (nbytes := node.nbytes) > NODE_BYTES:
            self._arrays.append(weakref.ref(node))
            self._room -= nbytes

    @property
    def is_due(self) -> bool:
        return self._room < 0

    def overdue(self) -> list[Op]:
        """The pending tensors to evaluate, so that the arrays which they keep alive can go."""
        references, self._arrays = self._arrays, []
        alive = [node for reference in references if (node := reference()) is not None]
        self._arrays += map(weakref.ref, alive)
        unheld = [n for n in alive if not n.state.is_claimed and any(pending_readers(n))]
        found = _burdensome(_charges(unheld, (), float("inf"))) if unheld else []
        # A look costs time for each array and its readers, so the next waits in proportion.
        staying = sum(node.nbytes for node in set(unheld).difference(pending(found)))
        self._room = max(BACKLOG_BYTES, MINOR * NODE_BYTES * len(alive), staying // 2)
        return found


def _companions(job: Job) -> list[Op]:
    """The tensors outside a job that would keep its arrays alive, or compute them again."""
    members, outputs = set(job.nodes), set(job.outputs)
    least, most_bytes = LARGE_SIZE if job.extensive else job.widest // 2, settings.memory_limit

    def is_loose(node: Op) -> bool:
        """Whether one of the larger arrays, which could be stored, is held by no tensor."""
        return node.size >= least and not node.state.is_claimed and node.nbytes <= most_bytes

    arrays = [n for n in job.nodes if len(n.state.readers) > 1 and is_loose(n) and n not in outputs]
    if all(map(members.issuperset, map(pending_readers, arrays))):
        return []
    charges = _charges(arrays, members, MINOR * len(members))
    # What these read besides, such as the old `x` of `x += step * p`, counts too.
    near = list(charges)
    for node in itertools.islice(near, MINOR * len(members)):
        near += node.inputs if node.buffer is None and node not in members else ()
    if others := [n for n in dict.fromkeys(near) if n.buffer and n not in members and is_loose(n)]:
        charges = _charges(arrays + others, members, MINOR * len(members))
    widest = max([root.state.reach for root in outputs])
    found = [node for node in _burdensome(charges) if node.state.reach <= widest]
    # They must not slow the job much, nor make it fail.
    spoilt: set[Op] = set()
    for node in pending(found):
        needed = job.needed.get(node, 0)
        risky = node.fallible if node not in members else MINOR * needed < node.size and job.sparse
        if node.buffer is None and (risky or not spoilt.isdisjoint(node.inputs)):
            spoilt.add(node)
    return [node for node in found if node not in spoilt]


# What


def completed(
    job: Job, target: Platform | None, unasked: bool = False, unseen: Collection[Op] = ()
) -> Job:
    """A job with all that it will store and overwrite. Claims on `unseen` nodes don't count."""
    if siblings := _siblings(job):
        ahead, job = job.ahead, Job([*job.outputs, *siblings])
        job.ahead = ahead
    # The later steps of a loop are about to run anyway.
    is_watched = (job.extensive or job.work > MOST_UNWATCHED) and not job.ahead
    if is_watched and (companions := _companions(job)):
        job = Job([*job.outputs, *companions])
    job.is_patient = True
    wanted = _wanted(job, unseen)
    if not job.extensive and (target is None or target.name == "host"):
        job.store_too(wanted)
        return job
    nodes, places_of, roots = job.nodes, job.outline.places_of, set(job.outputs)
    job.held = [node for node in wanted if node.size >= LARGE_SIZE and node not in roots]
    fates.note_reads(job)
    stored, exposed = job.recall(
        _ruling,
        places_of(job.outputs),
        places_of(wanted),
        places_of(filter(fates.is_idle, job.held)),
        frozenset(map(job.outline.places.get, unseen)),
        unasked,
        (settings.memory_limit, *map(_STANDING, nodes)),
    )
    job.store_too([*map(nodes.__getitem__, stored)])
    job.donated = _donors(job, {*map(nodes.__getitem__, exposed)})
    return job


def _ruling(
    job: Job,
    roots: Places,
    wanted: Places,
    idle: Places,
    unseen: Container[int],
    unasked: bool,
    standing: Hashable,
) -> tuple[Places, Places]:
    """The nodes to store besides the roots, and the leaves that a wanted node will read again."""
    held = {job.nodes[place] for place in wanted}
    passed_over = {job.nodes[place] for place in idle}
    job.store_too(_worth_storing(job, held, passed_over, unasked))
    if passed_over:
        job.store_too(_in_the_way(job, passed_over))
    exposed = _exposed(job, held.union(n for k, n in enumerate(job.nodes) if k in unseen))
    places_of = job.outline.places_of
    return places_of(job.outputs[len(roots) :]), places_of(exposed.intersection(job.leaves))


def _siblings(job: Job) -> list[Op]:
    """The pending results of the library calls that the job makes for another of their results."""
    return [
        other
        for node in job.nodes
        if type(node) is Routine and node.part is not None and node.buffer is None
        if not job.extensive or job.needed[node] >= node.size
        for other in pending_readers(node.inputs[0])
        if other is not node and call_of(other) == call_of(node)
    ]


def _wanted(job: Job, unseen: Collection[Op]) -> list[Op]:
    """The job's pending nodes that a tensor holds, or that something outside it will read."""
    members, found = set(job.nodes), []
    for node in job.nodes:
        state = node.state
        if state.buffer is None and (state.inputs or isinstance(node, External)):
            held = (state.is_claimed or state.escaped) and node not in unseen
            if held or (len(state.readers) > 1 and is_awaited(node, members)):
                found.append(node)
    return found


def _worth_storing(job: Job, wanted: set[Op], idle: set[Op], unasked: bool) -> list[Op]:
    """The wanted nodes that rules 1 to 4 pick. A stored node shields its readers from them."""
    stored, room = set(job.outputs), settings.memory_limit // 2
    if wanted <= stored:
        return []
    # A broadcast is as good as stored once its source is.
    for node in reversed(job.nodes):
        is_view = node in wanted and node.buffer is None and isinstance(node, Mapped)
        if is_view and node.size > node.inputs[0].size:
            wanted.remove(node)
            wanted.add(node.inputs[0])
    largest = max([LARGE_SIZE, *(leaf.size for leaf in job.leaves)])
    carried = {leaf for leaf in job.leaves if leaf.state.rent or leaf.state.replaced}
    inexact: set[Op] = set()
    paid: set[Op] = set()
    price: defaultdict[Op, float] = defaultdict(float)
    """Element-operations for each element, through all that is pending below it."""
    found = []
    visit = 2 * REGION_NODE if job.sparse else 0
    for node in job.nodes:
        state, size = node.state, node.size
        if state.buffer is not None or type(node) is Constant or not size:
            continue
        inputs = state.inputs
        if state.rent or state.replaced or not carried.isdisjoint(inputs):
            carried.add(node)
        if node in stored:
            continue
        price[node] = max(node.work / size, 0.5) + sum(map(price.__getitem__, inputs))
        if not inexact.isdisjoint(inputs) or not node.exact:
            inexact.add(node)
        # A loop's state may grow a little at every step.
        inherits = paid and any(source in paid and 2 * source.size > size for source in inputs)
        if inherits or state.rent + (visit if inputs else 0) >= size:
            paid.add(node)
        if node not in wanted or node.nbytes > room or not is_affordable(node):
            continue
        whole = 2 * job.needed.get(node, size) >= size
        in_place = isinstance(node, Update | Scatter)
        is_state = node in carried and size <= largest and bool(inputs) and (whole or in_place)
        dear = price[node] > STORE_ELEMENT or not inputs
        is_foreseen = node not in idle and (is_state or (whole and unasked and inputs))
        if node in inexact or is_foreseen or (node in paid and dear):
            found.append(node)
            room -= node.nbytes
            inexact.discard(node)
            paid.discard(node)
            del price[node]
    return found


def _in_the_way(job: Job, idle: set[Op]) -> list[Op]:
    """The idle nodes that, left pending, would keep an array from being overwritten."""
    reading = {leaf for leaf in job.leaves if leaf.state.replaced or leaf.state.fate}
    stored, found = set(job.outputs), []
    for node in job.nodes:
        if node.buffer is None and node not in stored and not reading.isdisjoint(node.inputs):
            if node in idle and node.size <= 2 * job.needed[node] and is_affordable(node):
                found.append(node)
            else:
                reading.add(node)
    return found


def _exposed(job: Job, wanted: set[Op]) -> set[Op]:
    """The nodes that a wanted one will read again. Rule 5 stores the costly ones among them."""
    exposed, stored, costly = set(wanted), set(job.outputs), []
    for node in reversed(job.nodes) if not wanted <= stored else ():
        if node in exposed and node.state.buffer is None and node not in stored:
            condenses = isinstance(node, Reduce | Scan) or not (node.fusible or node.cost < 2)
            whole = job.needed.get(node, node.size) >= node.size
            if condenses and whole and node not in wanted and is_affordable(node):
                costly.append(node)
            else:
                exposed.update(node.inputs)
    job.store_too(costly)
    return exposed


def _donors(job: Job, exposed: set[Op]) -> frozenset[Op]:
    is_back = job.outline.kind.runs
    candidates = [
        leaf
        for leaf in job.leaves
        if leaf.state.replaced or (is_back and leaf.state.fate)
        if leaf.size >= LARGE_SIZE and leaf not in exposed
        if not is_held(leaf) and owns_memory(leaf) and not is_awaited(leaf, job.needed)
    ]
    return donated(job, candidates)


def donated(job: Job, arrays: Collection[Op]) -> frozenset[Op]:
    """Some arrays that nothing will read after a job, unless the job must leave them whole."""
    # After an error, the old values have to be there still.
    if not arrays or keeping() or job.recall(_is_fallible):
        return frozenset()
    # A job that overwrites can't be interrupted, and a long one can well afford a copy.
    if job.work > max(MOST_UNINTERRUPTED, MOST_DEPTH * sum(array.size for array in arrays)):
        return frozenset()
    return frozenset(arrays)


def _is_fallible(job: Job) -> bool:
    return any(node.fallible and node.buffer is None for node in job.nodes)


def charge_rent(job: Job) -> None:
    """Count against each node what an evaluation has computed of it, and follow held ones."""
    if job.extensive:
        job.outline.kind.runs += 1
        fates.follow(job)
    visit, needed = REGION_NODE if job.sparse else 1, job.needed
    for node in job.nodes:
        if (state := node.state).buffer is None:
            size = node.size or 1
            if (count := needed.get(node, size)) < size:
                count = state.rent + max(count, visit if state.inputs else 1)
            # More would change no ruling, but make each look new.
            state.rent = count if count < size else size
