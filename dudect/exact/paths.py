"""Following one operation along each path that its inputs can take, and collecting what secrets decide."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...capture._engine import SEEN_ADDRESS, SEEN_BRANCH, SEEN_CONDITION, SEEN_LONG_PRODUCT
from ...core.activity import activity
from ...core.arrays import Array, Bytes
from .taint import LANES, Followed, Tracked

if TYPE_CHECKING:
    from .solver import TaintSolver

#: The most paths that are run for one operation, before and after anything is found.
MAX_PATHS = 400
PATHS_AFTER_A_FINDING = 24
#: Once there is a finding, no more paths are run after so many cycles, and the solver gets no longer path.
_CYCLES_AFTER_A_FINDING = 2_000_000
#: The search ends once the engine has reached a limit on this many paths.
_MAX_GIVEN_UP = 2
#: The most terms that the engine records for the solver on one path.
MAX_TERMS = 4_000_000
#: For each operation: the quick questions to the solver, the full ones, and those of them that it gives up.
MAX_QUICK, MAX_FULL, MAX_UNDECIDED = 3000, 200, 3
#: Z3's work for each operation, before and after anything is found. That is some minutes, and some seconds.
_MOST_EFFORT, _EFFORT_AFTER_A_FINDING = 600_000_000, 30_000_000
#: A new input must keep this many of the decisions before the one that it changes.
_EARLIER_DECISIONS = 64


class EngineSite(NamedTuple):
    """An instruction, and one of the engine's SEEN_ values."""

    address: int
    seen: int


class EngineWitness(NamedTuple):
    """The engine's evidence that a secret decides a site.

    It has the secret's sources, the comparison and calls before it and, if known, two rows with their values.
    """

    sources: int
    compared: int
    callers: tuple[int, ...]
    rows: tuple[Bytes, ...] = ()
    values: tuple[int, ...] = ()


@dataclass
class Exploration:
    """The search through one operation's paths on the engine. An input is a row, as in `RowLayout`."""

    subject: Tracked
    #: The rows that are still to be run.
    waiting: list[Bytes]
    found: dict[EngineSite, EngineWitness] = field(default_factory=dict)
    #: Secrets may decide these, and the budget ran out before they were examined.
    unproved: set[EngineSite] = field(default_factory=set)
    #: The long multiplies of secrets.
    products: set[int] = field(default_factory=set)
    paths: int = 0
    #: The paths on which the engine reached a limit.
    given_up: int = 0
    #: Whether any state has settled, and only secrets in the window could decide anything. If none of
    #: them does, every call is like one that was run. What the engine cannot judge makes it false too.
    is_plain: bool = True
    cycles: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._values: dict[EngineSite, set[int]] = defaultdict(set)
        #: Branches on public values whose other side was looked for in vain.
        self._one_sided: set[int] = set()
        self._tried_with_public: set[EngineSite] = set()
        self._cycles_run = self._effort = 0
        self._has_asked_enough = False
        self._quick = self._full = self._undecided = 0

    @activity("Running inputs with their secrets tracked")
    def explore(self, only_while_plain: bool = False) -> None:
        """Run the waiting rows. It can be resumed."""
        while (
            self.waiting
            and self.given_up < _MAX_GIVEN_UP
            and self.paths < (PATHS_AFTER_A_FINDING if self.found else MAX_PATHS)
        ):
            if self._has_run_enough or (only_while_plain and not (self.is_plain or self.found)):
                break
            batch = self._next_batch()
            self.paths += 1
            followed = self._follow(batch)
            stayed = followed.cycles >= 0
            if followed.is_cut_short:
                self.given_up += 1
            else:
                self.cycles += followed.cycles[stayed].tolist()
            self._cycles_run += int(followed.cycles[0])
            self.is_plain &= not self._has_run_enough or not self._open(followed.checks)
            skips_solver = self._has_run_enough or (only_while_plain and not self.is_plain)
            asked = [] if skips_solver else self._ask(batch[0], followed)
            self.waiting = [*asked, *batch[~stayed], *self.waiting]

    @property
    def _has_run_enough(self) -> bool:
        return bool(self.found) and self._cycles_run > _CYCLES_AFTER_A_FINDING

    @property
    def is_cut_for_length(self) -> bool:
        """Whether it stopped at its first findings, since the code is long or hard for the solver."""
        return self._has_asked_enough or (self._has_run_enough and bool(self.waiting))

    def _next_batch(self) -> Bytes:
        """Take the next rows. They have the same public values, so only a secret can part them."""
        rows = np.array(self.waiting)
        public = rows[:, self.subject.layout.is_public]
        chosen = np.flatnonzero((public == public[0]).all(axis=1))[:LANES]
        self.waiting = list(np.delete(rows, chosen, axis=0))
        return np.asarray(rows[chosen])

    @property
    def is_complete(self) -> bool:
        """Whether every input that was to be tried was run to its end."""
        return not (self.waiting or self.given_up)

    def _follow(self, rows: Bytes) -> Followed:
        """Run the rows, and note each place where two of them diverge."""
        followed = self.subject.follow(rows)
        checks = followed.checks
        if not self.subject.shares_stream and _on_the_stream(checks, SEEN_BRANCH | SEEN_CONDITION).any():
            self.subject.shares_stream = True
            return self._follow(rows)
        if self.subject.shares_stream:  # only symbolic execution can tell whether a word is discarded
            self.is_plain = False
        for address, seen, value in np.unique(checks[["address", "seen", "value"]]).tolist():
            self._values[EngineSite(address, seen)].add(value)
        products = checks["seen"] == SEEN_LONG_PRODUCT
        in_window = (checks["secret"] > 0) & (checks["recorded"] > 0)
        self.is_plain &= not followed.is_unsettled and bool((products | in_window).all())
        self.products |= set(checks["address"][products & in_window].tolist())
        for check in checks[(checks["lane"] > 0) & ~products]:
            site = _site(check)
            values = int(check["value"]), int(check["other"])
            witness = _witness(check, (rows[0], rows[check["lane"] % len(rows)]), values)
            self._values[site].update(values)
            if check["secret"] and check["recorded"] and not (site in self.found and self.found[site].rows):
                self.found[site] = witness
        return followed

    def _is_open(self, check: Any) -> bool:
        """Whether an input that decides it the other way would be news."""
        site = _site(check)
        if self.subject.shares_stream and _on_the_stream(check, SEEN_BRANCH | SEEN_CONDITION | SEEN_ADDRESS):
            return False
        if check["secret"] and check["recorded"]:
            return site.seen != SEEN_LONG_PRODUCT and site not in self.found
        return (
            site.seen == SEEN_BRANCH and len(self._values[site]) == 1 and site.address not in self._one_sided
        )

    def _open(self, checks: Array) -> list[int]:
        """The indexes of the checks that are open."""
        kinds = np.stack(
            [
                checks["address"],
                checks["seen"],
                checks["recorded"],
                checks["secret"] > 0,
                checks["given"] > 0,
            ],
            axis=1,
        )
        _, firsts, kind_of = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
        is_open = np.array([self._is_open(checks[first]) for first in firsts], bool)
        return [int(at) for at in np.flatnonzero(is_open[kind_of.ravel()])]

    def _ask(self, row: Bytes, followed: Followed) -> list[Bytes]:
        """Put each decision on which all lanes agreed to the solver. Returns the rows that it led to."""
        if (
            self._has_asked_enough
            or (followed.is_cut_short and self.found)
            or not len(followed.checks)
            or not self._open(followed.checks)
        ):
            return []
        from .solver import TaintSolver

        followed = self.subject.follow(row[None], MAX_TERMS)
        addresses = {column: address for address, column in self.subject.columns.items()}
        limits = {addresses[column]: (size, bound) for column, size, bound in self.subject.layout.limits()}
        solver = TaintSolver(followed.terms, limits)
        checks = followed.checks
        rows = []
        for at in self._open(checks):
            if not self._is_open(checks[at]):
                continue
            if self._effort + solver.effort > (_EFFORT_AFTER_A_FINDING if self.found else _MOST_EFFORT):
                self.is_plain, self._has_asked_enough = False, True
                break
            if (other := self._decide(solver, checks, at, row)) is not None:
                rows.append(other)
        self._effort += solver.effort
        return rows

    def _decide(self, solver: "TaintSolver", checks: Array, at: int, row: Bytes) -> Bytes | None:
        """Ask the solver about one check, and note the answer. Returns any row that takes a new path."""
        from .solver import Undecided

        check = checks[at]
        other = None
        site = _site(check)
        term = int(check["term"])
        matters = check["secret"] and check["recorded"]
        self._quick += 1
        if self._quick <= MAX_QUICK and solver.is_plainly_fixed(term):
            return None
        self._full += 1
        if self._full > MAX_FULL and matters:
            self.unproved.add(site)
            return None
        try:
            if self._undecided < MAX_UNDECIDED and self._full <= MAX_FULL:
                decisions = checks[:at][(checks["seen"][:at] & (SEEN_BRANCH | SEEN_CONDITION)) > 0]
                changes = solver.other_way(term, decisions["term"][::-1][:_EARLIER_DECISIONS].tolist())
                if changes is None:
                    return None
                other = self._changed(row, changes)
                if not self.subject.layout.allows(other, row):
                    self.is_plain = False
                    return None
                if not self._parts(row, other):
                    if site not in self.found and (other != row)[self.subject.layout.is_public].any():
                        self.is_plain = False  # the public values alone may decide it
                        return self._new_public_values(site, other)
                    other = None
        except Undecided:
            self._undecided += 1
        if matters:
            self.found.setdefault(site, _witness(check))
        elif self._is_open(check):
            self._one_sided.add(site.address)
        return other

    def _changed(self, row: Bytes, changes: dict[int, int]) -> Bytes:
        other = row.copy()
        columns = self.subject.columns
        for address in changes.keys() & columns.keys():
            other[columns[address]] = changes[address]
        return other

    def _parts(self, row: Bytes, other: Bytes) -> bool:
        """Whether the secrets of two rows lead them apart, under the public values of the second."""
        row = np.where(self.subject.layout.is_public, other, row)
        return bool(self._follow(np.array([row, other])).cycles[1] < 0)

    def _new_public_values(self, site: EngineSite, row: Bytes) -> Bytes | None:
        """The row, if it is the first whose public values were chosen for the site."""
        if site in self._tried_with_public:
            return None
        self._tried_with_public.add(site)
        return row


def _on_the_stream(checks: Any, kinds: int) -> Any:
    """Which checks are of those kinds, and depend on no secret but the random stream."""
    return (checks["secret"] > 0) & (checks["given"] == 0) & ((checks["seen"] & kinds) > 0)


def _site(check: Any) -> EngineSite:
    return EngineSite(int(check["address"]), int(check["seen"]))


def _witness(check: Any, rows: tuple[Bytes, ...] = (), values: tuple[int, ...] = ()) -> EngineWitness:
    callers = (int(check[name]) for name in ("caller", "outer_caller", "outermost_caller"))
    return EngineWitness(
        int(check["sources"]), int(check["compared"]), tuple(filter(None, callers)), rows, values
    )
