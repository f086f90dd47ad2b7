"""The coefficients on which a Newton step forms its Hessian: all of them, or under l1 a working set.

Under l1 most coefficients of a wide model stay at zero. A step then moves only those that are not zero, and
the zeros whose gradient comes nearest to the penalty. Before the search stops, the optimality conditions of
all the other zeros are checked, and any that fails joins the set. So the solution is that of the whole model.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.jit import by_type, inlined, routine
from evsolve._simd.lanes import WIDTH, item, load, padded, put, splat, store
from evsolve._simd.products import add_inner, aligned_zeros, clear, dot
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Curvature, Evaluation, Packed, form_hessian, hessian_product, rows_curvature
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks
from evsolve.solvers.newton.running_sums import RunningSums, update_sums, write_sums

_FEWEST_COEFFICIENTS = 64  # in a smaller model the whole Hessian costs little more than a part
_NEARLY_RELEASED = 0.8  # of its penalty: a zero with a smaller gradient is left out
_FEWEST_ZEROS = 16  # the set has room for this many zeros,
_ZEROS_PER_MOVING = 0.25  # and for this many more for each coefficient that is not zero
_BISECTIONS = 10


class AllCoefficients(NamedTuple):
    """Every coefficient may move, and the Hessian is the whole model's."""


class WorkingSet(NamedTuple):
    """Some coefficients. Their Hessian fills the leading rows and columns of `Curvature.hessian`."""

    n_members: Ints  # (1,)
    members: Ints  # (size,): starts with their positions, in order
    slots: Ints  # (size,): each coefficient's place among the members, or -1
    kinks: Kinks  # the problem's, but with every other coefficient fixed
    n_columns: int  # of the design; a block's further coefficients belong to no column
    running: RunningSums  # of no blocks, unless the set is `for_one_design`
    # The rest is scratch space.
    compact: Floats  # (padded size,): a vector's entries at the members
    image: Floats  # (padded size,)
    columns: Floats  # (rank, chunk): the design's columns for one block's members
    weighted: Floats  # (size, chunk)
    sums: Floats  # (padded size * rank,)


def uses_working_set(likelihood: Likelihood) -> bool:
    """Return whether Newton steps on this likelihood form only a part of the Hessian."""
    return likelihood.size >= _FEWEST_COEFFICIENTS and not likelihood.smooth


def coefficients_for(likelihood: Likelihood) -> AllCoefficients | WorkingSet:
    """Return the choice of coefficients that suits a likelihood. Kernels are compiled for each apart."""
    if not uses_working_set(likelihood):
        return AllCoefficients()
    size = likelihood.size
    _, rank, chunk = likelihood.packed.design.shape
    return WorkingSet(
        n_members=np.zeros(1, np.int64),
        members=np.zeros(size, np.int64),
        slots=np.zeros(size, np.int64),
        kinks=Kinks(*np.zeros((3, size))),
        n_columns=likelihood.layout.n_columns,
        running=RunningSums.empty(0, 0, 0, 0),
        compact=aligned_zeros(padded(size)),
        image=aligned_zeros(padded(size)),
        columns=aligned_zeros(rank, chunk),
        weighted=aligned_zeros(size, chunk),
        sums=aligned_zeros(padded(size * rank)),
    )


def for_one_design(
    chosen: AllCoefficients | WorkingSet, likelihood: Likelihood
) -> AllCoefficients | WorkingSet:
    """Return the choice for a run of solves on this likelihood alone, along which a Hessian can be updated.

    That needs a lone block, or one for every class, and no coefficient that belongs to no column.
    """
    if isinstance(chosen, AllCoefficients) or likelihood.rank > chosen.n_columns:
        return chosen
    if likelihood.blocks > 1 and not likelihood.gauged:
        return chosen
    if math.comb(likelihood.blocks, 2) > likelihood.rank:  # the pairs' curvatures would outgrow the design
        return chosen
    return chosen._replace(running=RunningSums.empty(likelihood.blocks, *likelihood.packed.design.shape))


@by_type
def choose(chosen: Any, kinks: Kinks, point: Floats, gradient: Floats) -> None:
    """Choose the coefficients that the next step may move. Their Hessian must be formed afterwards."""


@by_type
def admit_violators(chosen: Any, kinks: Kinks, gradient: Floats, change: Floats) -> Any:
    """Add the coefficients that would leave zero under gradient + change. Return whether there are any."""


@by_type
def form_chosen_hessian(chosen: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the Hessian of the chosen coefficients."""


@by_type
def step_kinks(chosen: Any, kinks: Kinks) -> Any:
    """Return the kinks under which only the chosen coefficients move."""


@by_type
def n_chosen(chosen: Any, size: int) -> Any:
    """Return the number of rows of the formed Hessian."""


@by_type
def slot_of(chosen: Any, position: int) -> Any:
    """Return a chosen coefficient's row in the formed Hessian."""


@by_type
def formed_product(chosen: Any, hessian: Floats, vector: Floats, out: Floats) -> None:
    """Write the formed Hessian times `vector` to the chosen entries of `out`."""


# All the coefficients


@choose.register(AllCoefficients)
@inlined
def _choose_all(chosen: AllCoefficients, kinks: Kinks, point: Floats, gradient: Floats) -> None:
    pass


@admit_violators.register(AllCoefficients)
@inlined
def _admit_none(chosen: AllCoefficients, kinks: Kinks, gradient: Floats, change: Floats) -> bool:
    return False


@form_chosen_hessian.register(AllCoefficients)
@inlined
def _form_whole(chosen: AllCoefficients, data: Packed, at: Evaluation, out: Curvature) -> None:
    form_hessian(data, at, out)


@step_kinks.register(AllCoefficients)
@inlined
def _same_kinks(chosen: AllCoefficients, kinks: Kinks) -> Kinks:
    return kinks


@n_chosen.register(AllCoefficients)
@inlined
def _whole_size(chosen: AllCoefficients, size: int) -> int:
    return size


@slot_of.register(AllCoefficients)
@inlined
def _own_position(chosen: AllCoefficients, position: int) -> int:
    return position


@formed_product.register(AllCoefficients)
@inlined
def _whole_product(chosen: AllCoefficients, hessian: Floats, vector: Floats, out: Floats) -> None:
    for j in range(len(hessian)):
        put(out, j, dot(vector, hessian[j]))


# A working set


@choose.register(WorkingSet)
@routine
def _choose_some(chosen: WorkingSet, kinks: Kinks, point: Floats, gradient: Floats) -> None:
    """Take every coefficient that no l1 term holds at zero, and the zeros that are nearest to moving."""
    size = len(chosen.slots)
    pressures = chosen.image  # of the nearly released zeros: each gradient as a share of its penalty
    n_candidates = 0
    n_moving = 0
    for j in range(size):
        chosen.slots[j] = -1
        if point[j] != 0.0 or not is_l1_term(kinks, j):
            chosen.slots[j] = 0
            n_moving += 1
        elif abs(gradient[j]) >= _NEARLY_RELEASED * kinks.right[j]:
            chosen.members[n_candidates] = j
            pressures[n_candidates] = abs(gradient[j]) / kinks.right[j]
            n_candidates += 1

    room = _FEWEST_ZEROS + _ZEROS_PER_MOVING * n_moving
    least_pressure = _cut_for(pressures[:n_candidates], room)
    for candidate in range(n_candidates):
        if pressures[candidate] >= least_pressure:
            chosen.slots[chosen.members[candidate]] = 0
    _list_members(chosen, kinks)


@inlined
def is_l1_term(kinks: Kinks, j: int) -> bool:
    """Return whether the kink of coefficient j is a multiple of its absolute value."""
    return kinks.at[j] == 0.0 and 0.0 < kinks.right[j] < np.inf and kinks.left[j] == -kinks.right[j]


@inlined
def _cut_for(values: Floats, room: float) -> float:
    """Return a cut that about `room` of the positive values reach. The largest always does."""
    if len(values) <= room:
        return 0.0
    low = 0.0
    high = 0.0
    for value in values:
        high = max(high, value)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        n_reaching = 0
        for value in values:
            if value >= middle:
                n_reaching += 1
        if n_reaching > room:
            low = middle
        else:
            high = middle
    return high


@routine
def _list_members(chosen: WorkingSet, kinks: Kinks) -> None:
    """Number the coefficients whose slot is not negative, and fix all the others."""
    count = 0
    for j in range(len(chosen.slots)):
        chosen.kinks.at[j] = kinks.at[j]
        if chosen.slots[j] < 0:
            chosen.kinks.left[j] = -np.inf
            chosen.kinks.right[j] = np.inf
        else:
            chosen.kinks.left[j] = kinks.left[j]
            chosen.kinks.right[j] = kinks.right[j]
            chosen.slots[j] = count
            chosen.members[count] = j
            count += 1
    chosen.n_members[0] = count


@admit_violators.register(WorkingSet)
@inlined
def _admit_some(chosen: WorkingSet, kinks: Kinks, gradient: Floats, change: Floats) -> bool:
    admitted = False
    for j in range(len(chosen.slots)):
        if chosen.slots[j] < 0 and abs(gradient[j] + change[j]) > kinks.right[j]:
            chosen.slots[j] = 0
            admitted = True
    if admitted:
        _list_members(chosen, kinks)
    return admitted


@form_chosen_hessian.register(WorkingSet)
@routine
def _form_part(chosen: WorkingSet, data: Packed, at: Evaluation, out: Curvature) -> None:
    count = chosen.n_members[0]
    rank = data.design.shape[1]
    for slot in range(count):  # products read whole lanes, and so past the end of each row
        store(out.hessian, (slot, count - count % WIDTH), splat(0.0))

    is_running = len(chosen.running.pairs) > 0
    if is_running:
        update_sums(chosen.running, data, at, chosen.slots)
    start = 0
    while start < count:
        block = chosen.members[start] // rank
        stop = start + 1
        while stop < count and chosen.members[stop] // rank == block:
            stop += 1
        if is_running:
            write_sums(chosen.running, chosen.members[start:count], stop - start, chosen.sums)
        else:
            _sum_over_rows(chosen, data, at, start, stop)
        _write_block(chosen, data, out, start, stop)
        start = stop

    # The design does not tell the curvature of a coefficient that belongs to no column.
    for slot in range(count):
        if chosen.members[slot] % rank >= chosen.n_columns:
            _write_by_product(chosen, data, at, out.hessian, slot)


@inlined
def _sum_over_rows(chosen: WorkingSet, data: Packed, at: Evaluation, start: int, stop: int) -> None:
    """Fill `chosen.sums` with the rows' Hessian between one block's members and all from `start` on."""
    count = chosen.n_members[0]
    rank = data.design.shape[1]
    own_block = chosen.members[start] // rank
    curvatures = at.residuals[0]  # scratch space
    clear(chosen.sums[: (count - start) * (stop - start)])
    for chunk in range(len(data.design)):
        block = -1
        for slot in range(start, count):
            column = chosen.members[slot] % rank
            if chosen.members[slot] // rank != block:
                block = chosen.members[slot] // rank
                rows_curvature(data.own, data, at, chunk, block, own_block, curvatures)
            for i in range(0, len(curvatures), WIDTH):
                entries = load(data.design, (chunk, column, i))
                store(chosen.weighted, (slot - start, i), load(curvatures, i) * entries)
                if slot < stop:
                    store(chosen.columns, (slot - start, i), entries)
        add_inner(chosen.sums, chosen.weighted[: count - start], chosen.columns[: stop - start], True)


@inlined
def _write_block(chosen: WorkingSet, data: Packed, out: Curvature, start: int, stop: int) -> None:
    """Write those sums, plus the precision of the penalties, to both triangles of the Hessian."""
    rank = data.design.shape[1]
    first_of_block = chosen.members[start] // rank * rank
    for a in range(start, chosen.n_members[0]):
        position = chosen.members[a]
        column = position % rank
        ridge_share = 1.0 - data.centring if a < stop else -data.centring
        for b in range(start, min(a + 1, stop)):
            other = item(chosen.members, b)
            entry = item(chosen.sums, (a - start) * (stop - start) + b - start)
            if len(out.ridge):
                entry += ridge_share * item(out.ridge, (column, other - first_of_block))
            if len(out.prior):
                entry += item(out.prior, (position, other))
            put(out.hessian, (a, b), entry)
            put(out.hessian, (b, a), entry)


@inlined
def _write_by_product(chosen: WorkingSet, data: Packed, at: Evaluation, hessian: Floats, slot: int) -> None:
    """Write one member's row and column of the Hessian, as the product with its unit vector."""
    unit = chosen.compact
    clear(unit)
    unit[chosen.members[slot]] = 1.0
    hessian_product(data, unit, chosen.image, at)
    for other in range(chosen.n_members[0]):
        hessian[slot, other] = chosen.image[chosen.members[other]]
        hessian[other, slot] = hessian[slot, other]


@step_kinks.register(WorkingSet)
@inlined
def _fixing_the_rest(chosen: WorkingSet, kinks: Kinks) -> Kinks:
    return chosen.kinks


@n_chosen.register(WorkingSet)
@inlined
def _count_members(chosen: WorkingSet, size: int) -> int:
    return chosen.n_members[0]


@slot_of.register(WorkingSet)
@inlined
def _member_slot(chosen: WorkingSet, position: int) -> int:
    return item(chosen.slots, position)


@formed_product.register(WorkingSet)
@inlined
def _members_product(chosen: WorkingSet, hessian: Floats, vector: Floats, out: Floats) -> None:
    count = chosen.n_members[0]
    compact = chosen.compact[:count]
    clear(compact)  # up to a whole number of lanes, which the products read
    for slot in range(count):
        put(compact, slot, item(vector, item(chosen.members, slot)))
    clear(out)
    for slot in range(count):
        put(out, item(chosen.members, slot), dot(compact, hessian[slot]))
