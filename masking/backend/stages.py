"""Cutting a circuit into stages, and finding those that are alike and can share their code."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ..circuit import Gate, Place, Region

#: The least gates for which unrolled, hardened code still calls a stage. It spares flash and the search.
_WORTH_A_CALL = 150


@dataclass(frozen=True)
class Stage:
    """Straight-line gates. Their addresses count from the first word that they touch in each region."""

    gates: tuple[Gate, ...]
    exits: tuple[int, ...]


@dataclass(frozen=True)
class Visit:
    """One run of a stage. `bases` says where its pointers must be, and `shared` that others use its code."""

    stage: Stage
    bases: Mapping[Region, int] = field(compare=False)
    new_round: bool
    shared: bool = False


def _visit(gates: Sequence[Gate], start: int, stop: int) -> Visit:
    """The gates between two cuts, either of which may be an end of the circuit."""
    body = gates[start + 1 : stop]
    bases: dict[Region, int] = {}
    for gate in body:
        if isinstance(gate.detail, Place):
            region, word = gate.detail
            bases[region] = min(word, bases.get(region, word)) if start >= 0 else 0
        elif isinstance(gate.detail, Region):
            bases[gate.detail] = 0

    def local(gate: Gate) -> Gate:
        inputs = tuple(source - start - 1 for source in gate.inputs if source > start)
        if isinstance(gate.detail, Place):
            region, word = gate.detail
            return Gate(gate.op, inputs, Place(region, word - bases[region]), gate.share, gate.note)
        return Gate(gate.op, inputs, gate.detail, gate.share, gate.note)

    exits = tuple(source - start - 1 for source in gates[stop].inputs) if stop < len(gates) else ()
    new_round = start >= 0 and gates[start].detail.new_round
    return Visit(Stage(tuple(map(local, body)), exits), bases, new_round)


def _bounds(gates: Sequence[Gate]) -> Iterator[tuple[int, int]]:
    """The cuts before and after each stage. The circuit's start is -1."""
    cuts = [at for at, gate in enumerate(gates) if gate.op == "cut" and gate.detail.new_stage]
    return pairwise([-1, *cuts, len(gates)])


def split(circuits: Sequence[Sequence[Gate]], looped: bool, hardened: bool) -> list[list[Visit]]:
    """Each circuit as a sequence of visits. Neighbours that share no code are joined again."""
    if not (looped or hardened):
        return [[_visit(gates, -1, len(gates))] for gates in circuits]
    pieces = [[(bounds, _visit(gates, *bounds)) for bounds in _bounds(gates)] for gates in circuits]
    counts = Counter(visit.stage for circuit in pieces for _, visit in circuit[1:-1])

    def is_shared(stage: Stage) -> bool:
        work = sum(gate.op in ("xor", "and", "or", "load", "store") for gate in stage.gates)
        has_rounds = any(gate.op == "cut" for gate in stage.gates)
        if counts[stage] < 2:
            return False
        if looped:
            return work > 0
        return work >= _WORTH_A_CALL and not has_rounds

    routines = []
    for gates, circuit in zip(circuits, pieces, strict=True):
        visits = []
        start = -1
        for (begin, end), visit in circuit[1:-1]:
            if is_shared(visit.stage):
                if start < begin:
                    visits.append(_visit(gates, start, begin))
                visits.append(replace(visit, shared=True))
                start = end
        routines.append([*visits, _visit(gates, start, len(gates))])
    return routines


def usual_advances(routines: Sequence[Sequence[Visit]]) -> dict[Stage, dict[Region, int]]:
    """For each shared stage, how far each pointer most often has to move before its next use."""
    seen: dict[Stage, dict[Region, Counter[int]]] = {}
    for visits in routines:
        for at, visit in enumerate(visits):
            if visit.shared:
                following = next_bases(visits[at + 1 :])
                for region, base in visit.bases.items():
                    moves = seen.setdefault(visit.stage, {}).setdefault(region, Counter({0: 0}))
                    if region in following:
                        moves[following[region] - base] += 1
    return {
        stage: {region: moves.most_common(1)[0][0] for region, moves in regions.items()}
        for stage, regions in seen.items()
    }


def next_bases(visits: Sequence[Visit]) -> dict[Region, int]:
    """Where each pointer is first needed."""
    return {region: base for visit in reversed(visits) for region, base in visit.bases.items()}
