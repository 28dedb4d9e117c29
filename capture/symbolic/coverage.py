"""Which calls a leakage test must make, so that its traces show every side of every branch of a user's code.

A survey of all calls names what there is to see. A search of real calls then finds inputs that show it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.isa.instruction import STORES, DecodedInstruction, Kind
from ...core.symbolic.calls import QUICK, Survey, is_possible, search, survey
from ...core.symbolic.device import MemoryPlace, State, SymbolicDevice
from ...core.symbolic.draws import differ_only_in_draws
from ...core.symbolic.inputs import drawn_bytes
from ...core.symbolic.solving import Budget, Fact, Model
from ...core.symbolic.walker import Walker, blamed, kept_behind
from ...core.symbolic.words import KEPT, OPAQUE, Expr, Word, behind, is_secret
from .published import MASK_TRIES, is_randomness, publishes_a_mask

#: The instructions that may be run to cover all calls, and to find real ones.
_SURVEY_BUDGET, _SEARCH_BUDGET = 3_000_000, 400_000
#: The most scenarios, and the most that only combine sides which others have shown.
_MOST_SCENARIOS, _MOST_COMBINATIONS = 64, 12
#: A public word that gates a share is a branch in all but name, if it has no more values than this.
_GATE_VALUES = 4
#: A path that masks or random words choose is a scenario only if this fraction of the tries takes it.
_LEAST_FRACTION = 0.1
#: So many values of a user's `draw` are tried for one that takes a path.
_DRAW_TRIES = 256
#: As a side: the instruction meets a secret that an earlier call left.
_MEETS_LEFTOVER = -1

#: An instruction, and a way that it went, a secret's address that it read, or a value that it gated with.
Side = tuple[int, int]


class Scenario(NamedTuple):
    """One path through the code, and how to reach it.

    The last of `calls` calls from a reset takes the path if the inputs meet `facts`, as those of `model` do.
    """

    calls: int
    facts: tuple[Fact, ...]
    model: Model
    sides: frozenset[Side]
    #: Whether random inputs take it often.
    is_usual: bool


@dataclass
class Coverage:
    """What a test must show of some code. It has no `scenarios` if it keeps no state and has one path."""

    device: SymbolicDevice
    scenarios: list[Scenario] = field(default_factory=list)
    keeps_state: bool = False
    #: What no capture can settle, each as a clause.
    gaps: list[str] = field(default_factory=list)
    #: The sides that there are to see, and the words of RAM that decide each instruction's.
    needed: set[Side] = field(default_factory=set)
    deciding: dict[int, Sequence[int]] = field(default_factory=dict)

    def unreached(self, shown: Sequence[Scenario], diverged: Sequence[int] = ()) -> Iterator[str]:
        """What these scenarios leave out. At the branches in `diverged`, traces were seen to go both ways."""
        missing = self.needed.difference(*(scenario.sides for scenario in shown))
        for address in sorted({address for address, _ in missing} - set(diverged)):
            instruction = self.device.instruction(address)
            yield (
                f"no trace shows one of the cases of `{instruction.text}` at {instruction.place}"
                + blamed(self.device, self.deciding.get(address, ()))
            )


class _Coverer(Walker):
    """A walker that notes each side that the code shows."""

    judges_draws = True

    def __init__(self, device: SymbolicDevice, budget: Budget) -> None:
        super().__init__(device, budget)
        self.deciding: dict[int, Sequence[int]] = {}
        #: Each instruction in the window, with the words that it met as earlier calls left them.
        self.met: set[Side] = set()
        #: The operands of each instruction that computes on secrets, if the code makes anything public.
        self.mixed: set[tuple[Word, ...]] = set()
        self._publishes = bool(device.marks.declassifying or device.public_outputs)

    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        if self._publishes and op.kind not in STORES:
            numbers = op.rn, op.rm, op.ra, op.rd if op.kind in (Kind.INSERT, Kind.SCALAR) else None
            operands = (state.registers[number] for number in numbers if number is not None)
            if secrets := tuple(filter(is_secret, operands)):
                self.mixed.add(secrets)

    def _note_side(self, state: State, value: int) -> None:
        state.sides.add((state.address, value))
        self.sides.add((state.address, value))

    def fork(self, state: State, word: Expr, is_secret: bool = False) -> int:
        if state.address not in self.deciding:
            self.deciding[state.address] = kept_behind(word)
        return super().fork(state, word, is_secret)

    def decide(self, state: State, word: Word) -> int:
        value = super().decide(state, word)
        self._note_side(state, value)
        return value

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        place = super().locate(state, address, size, stores)
        if not state.recording or is_secret(address):
            return place
        words = [at for start in place.candidates or [address] for at in self._words_at(start, size)]
        reads_a_secret = not stores and any(is_secret(self.memory.word(state, at)) for at in words)
        if reads_a_secret:
            place = MemoryPlace(address if isinstance(address, int) else self.fork(state, address))
            assert isinstance(place.address, int)
            self._note_side(state, place.address)
        for at in (at for at in words if self.memory.inherited(state, at)):
            self.met.add((state.address, at))
            if is_secret(self.memory.kept.get(at, 0)):
                state.sides.add((state.address, _MEETS_LEFTOVER))
        return place

    def _words_at(self, address: Word, size: int) -> range:
        assert isinstance(address, int)
        return range(address & ~3, address + size, 4) if address in self.device.ram else range(0)

    def combining(self, state: State, numbers: Sequence[int | None], is_logic: bool) -> None:
        words = [state.registers[number] for number in numbers if number is not None]
        if not state.recording or not any(map(is_secret, words)):
            return
        for word in (word for word in words if not is_secret(word)):
            if isinstance(word, int):
                self._note_side(state, word)
            elif kept_behind(word) or self.solver.values(word, state.facts, state.model, _GATE_VALUES):
                self._note_side(state, self.fork(state, word))


def _is_fresh(word: Word) -> bool:
    """Whether a word takes in this call's randomness, or nothing secret from earlier calls."""
    variables = [variable for variable in behind(word) if variable.op == "variable"]
    if any(is_randomness(variable.detail) for variable in variables):
        return True
    return not any(variable.secret and variable.detail.buffer in (KEPT, OPAQUE) for variable in variables)


def _stale(surveyed: Survey) -> list[int]:
    """The words whose secrets some call uses and then keeps, or renews only from what was kept."""
    stale = set[int]()
    for call in surveyed.calls:
        secrets = [at for at, word in call.memory.kept.items() if is_secret(word)]
        for end in call.ends:
            used = (at for at in secrets if at in end.read)
            stale.update(at for at in used if at not in end.memory or not _is_fresh(end.memory[at]))
    return sorted(stale)


def _is_likely(device: SymbolicDevice, state: State, holds_inputs: bool) -> bool:
    """Whether the path is taken often under fresh masks and random words, and its own or random inputs."""
    variables = {variable for fact in state.facts for variable in fact.variables}
    inputs = {}
    if holds_inputs:
        inputs = {variable: state.model[variable] for variable in variables if not is_randomness(variable)}
    if len(inputs) == len(variables):
        return True
    models = (Model(device.instruction_set.words, inputs, seed) for seed in range(1, 1 + MASK_TRIES))
    taken = sum(all(model.value(fact.condition) for fact in state.facts) for model in models)
    return taken >= _LEAST_FRACTION * MASK_TRIES


def _meets_the_draws(device: SymbolicDevice, state: State) -> bool:
    """Give the path a model in which the arguments that have a `draw` come from it, if one is found."""
    names = {buffer.name for buffer in device.buffers if buffer.is_drawn}
    calls = {variable.call for fact in state.facts for variable in fact.variables if variable.buffer in names}
    for attempt in range(_DRAW_TRIES if calls else 0):
        model = state.model
        for call in calls:
            model = model.changed(drawn_bytes(device.buffers, call, seed=call * _DRAW_TRIES + attempt))
        if all(model.value(fact.condition) for fact in state.facts):
            state.model = model
            return True
    return not calls


def _scenarios(device: SymbolicDevice, needed: set[Side], walker: _Coverer) -> tuple[list[Scenario], bool]:
    """Real calls that show what is needed, and whether those that were searched are all that there are."""
    scenarios: list[Scenario] = []
    missing = set(needed)
    combinations = 0
    for call in search(walker):
        for end in call.ends:
            end.facts = tuple(
                fact for fact in end.facts if not fact.is_drawn
            )  # each trace has its own stream
            sides = frozenset(
                side for side in end.sides if side in needed or side[0] not in walker.drawn_sites
            )
            shows_a_new_side = not missing.isdisjoint(sides)
            if not shows_a_new_side and (
                combinations == _MOST_COMBINATIONS or any(sides == scenario.sides for scenario in scenarios)
            ):
                continue
            if (
                _meets_the_draws(device, end)
                and is_possible(end)
                and _is_likely(device, end, holds_inputs=True)
            ):
                is_usual = _is_likely(device, end, holds_inputs=False)
                scenarios.append(
                    Scenario(
                        calls=call.memory.call + 1,
                        facts=end.facts,
                        model=end.model,
                        sides=sides,
                        is_usual=is_usual,
                    )
                )
                missing -= sides
                if not shows_a_new_side:
                    combinations += 1
            if len(scenarios) == _MOST_SCENARIOS:
                return scenarios, False
        if not missing and call.memory.call:
            break
    return scenarios, walker.budget.left >= 0


def _paths_but_for_draws(ends: Sequence[State]) -> list[list[State]]:
    """The ends in groups, within which they differ only in harmless decisions on the stream."""
    groups: list[list[State]] = []
    for end in ends:
        if group := next((group for group in groups if differ_only_in_draws(group[0], end)), None):
            group.append(end)
        else:
            groups.append([end])
    return groups


def _needed_sides(surveyor: _Coverer, paths: Sequence[Sequence[State]]) -> set[Side]:
    """All sides but those that are up to harmless decisions on the stream, such as a second try's."""
    if surveyor.forgets or not surveyor.drawn_sites:
        return surveyor.sides
    always = (set.intersection(*(end.sides for end in ends)) for ends in paths)
    harmless = surveyor.drawn_sites - surveyor.harmful
    return {
        side for sides in always for side in sides if side[0] not in harmless and side[1] != _MEETS_LEFTOVER
    }


def _cover(device: SymbolicDevice, surveyed: Survey, surveyor: _Coverer) -> Coverage:
    """Turn a survey into gaps and scenarios."""
    coverage = Coverage(device, keeps_state=any(call.memory.kept for call in surveyed.calls))
    for gap in surveyed.gaps:
        place = device.instruction(gap.address).place
        coverage.gaps.append(
            f"the code was not followed past {place}, since {gap.reason}{blamed(device, gap.variables)}"
        )
    if stale := _stale(surveyed):
        coverage.gaps.append(
            "a secret or a mask is used again without fresh randomness, "
            "so the traces show too few of its values" + blamed(device, stale)
        )
    if any(
        publishes_a_mask(device, call.memory, end, surveyor.mixed)
        for call in surveyed.calls
        for end in call.ends
    ):
        coverage.gaps.append("a value that is declared public depends on a mask, which then hides nothing")
    paths = [path for call in surveyed.calls for path in _paths_but_for_draws(call.ends)]
    if coverage.keeps_state or len(paths) > 1 or surveyor.forgets:
        sides = _needed_sides(surveyor, paths)
        leftovers = {at for at, shape in surveyed.leftovers.items() if shape.secret}
        meetings = {(address, _MEETS_LEFTOVER) for address, at in surveyor.met if at in leftovers}
        walker = _Coverer(device, Budget(_SEARCH_BUDGET))
        walker.continue_from(surveyor, samples_draws=True)
        coverage.scenarios, is_exhaustive = _scenarios(device, sides | meetings, walker)
        # A survey may pair a store with a leftover that it never meets. Searching all calls shows that.
        coverage.needed = sides if is_exhaustive else sides | meetings
        coverage.deciding = {
            at: surveyor.deciding.get(at) or tuple(surveyed.live) for at, _ in coverage.needed
        }
    return coverage


def cover(device: SymbolicDevice, instructions: int = 0) -> Coverage:
    """Survey all calls of some code, and find the scenarios that show every side of it.

    A long call may be allowed more `instructions` than usual.
    """
    surveyor = _Coverer(device, Budget(max(_SURVEY_BUDGET, instructions)))
    surveyed = survey(surveyor, QUICK)
    if patience := surveyed.more_patience():  # or it would ask for sides that no call can take
        closer = _Coverer(device, Budget(_SURVEY_BUDGET // 4))
        if not (again := survey(closer, patience)).is_unfinished:
            surveyor, surveyed = closer, again
    return _cover(device, surveyed, surveyor)
