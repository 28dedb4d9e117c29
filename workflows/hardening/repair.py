"""`Repair`: search, write, build and check, until the checks find nothing more."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...analysis import Finding
from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.findings import Cause
from ...core.traces.source import CodeLocation, Progress
from ...firmware import Image
from ...firmware.reassembly import Reassembly
from ...masking import Flaw
from ...masking.repair.changes import Placed, placed_in
from ...masking.repair.draft import Draft
from ...masking.repair.equivalence.check import find_difference
from ...masking.repair.layout import require_movable
from ...masking.repair.liveness import note_liveness
from ...masking.repair.program import Block, Program, SourceFile
from ...masking.repair.search.planner import Planner
from ...masking.repair.text.lines import named
from ...masking.repair.visits import Run
from .checks import Checks, Outcome
from .sources import build, make_acceptable

_log = logging.getLogger(__name__)

#: Each round mends all that the checks found in the one before, so few are needed.
_MOST_ROUNDS = 8
_SURE_LEAKS = 20
_CYCLES_FOR_TRIALS = 2_000
_WORD_BYTES = 4


class Repair:
    """The sources of one image, and what has become of them.

    Attributes:
        old: The sources as plain assembly, before any change.
        new: The latest repair of them, which `draft` wrote.
        notes: What the last draft could not do.
    """

    def __init__(
        self, image: Image, files: Sequence[SourceFile], reassembly: Reassembly, checks: Checks
    ) -> None:
        self._image, self._reassembly, self._checks = image, reassembly, checks
        self.old = self.new = build(files, reassembly)
        self.program = Program(self.old.linked)
        note_liveness(self.program, self._result_words)
        with activity(f"Sampling the words of {image.title}"):
            self._execution = checks.execution(self.old.image)
            self.run = Run(self._execution, self.program)
            self.planner = Planner(self.program, self.run, self._execution.effects)
        self.repaired: dict[Block, list[Placed]] = {}
        self.notes: list[str] = []

    def _result_words(self, name: str) -> int:
        """A function may return two words, unless its prototype is known, as in the C of a description."""
        if name in ("masklab_target", "masklab_inverse", "masklab_key_schedule"):
            return 0
        is_compiled = any(
            file.is_compiled and name in (line.label for line in file.lines) for file in self.old.linked.files
        )
        prototype = self._image.parsed.prototype(name) if is_compiled else None
        is_known = (
            prototype and prototype.is_callable and prototype.result.kind in ("void", "integer", "pointer")
        )
        return -(-prototype.result.size // _WORD_BYTES) if prototype and is_known else 2

    def write(self, heading: str) -> None:
        """Make and build a draft from the blocks as they are now."""
        self.draft = Draft(self.program, self.repaired, heading)
        self.notes = list(make_acceptable(self.draft, self._reassembly))
        self.new = build(self.draft.files, self._reassembly)
        self._lines = {address: line for line, address in self.new.linked.addresses.items()}

    def as_it_is(self, can_be_proved: bool) -> Outcome:
        """The verdict on a draft with no change. Many leaks in the samples spare the verifier its work."""
        if len({leak.statement for leaks in self.planner.leaks.values() for leak in leaks}) >= _SURE_LEAKS:
            return Outcome(True)
        self.write(heading="")
        outcome = self._checks.prove(self.new.image, lists_all=False)
        if outcome.leak is None and not (can_be_proved and any(flaw.causes for flaw in outcome.doubts)):
            return self._checks.test(self.new.image, outcome)
        return outcome

    def _doubts(self, causes: Iterable[Cause]) -> Iterator[tuple[Block, int, str]]:
        for cause in causes:
            line = self._lines.get(cause.instruction.address)
            _log.debug(
                "The checks doubt %s of %s", cause.effect, line and f"{line.code} from {named(line.place)}"
            )
            if line in self.draft.origins:
                yield *self.draft.origins[line], cause.effect

    def _write_repair(self, heading: str) -> None:
        planner, dialect = self.planner, self.program.dialect
        self.repaired = {
            block: placed_in(planner.searches[block], planner.leaks[block], dialect, planner.wiring.names)
            for block in planner.editable
        }
        self.write(heading)

    def _drop_needless_clears(self, heading: str) -> None:
        """One clear can settle another's doubt too. Each trial takes a proof, so only short code gets any."""

        def is_proved() -> bool:
            self._write_repair(heading)
            return self._checks.prove(self.new.image, lists_all=False).leak is False

        doubted = self.planner.doubted
        if doubted and len(doubted) * self._checks.cycles(self.new.image) <= _CYCLES_FOR_TRIALS:
            for block, origin in doubted:
                self.planner.trust(block, origin, is_proved)
            self._write_repair(heading)

    def mend(
        self, heading: str, can_be_proved: bool, progress: Progress | None, only_inserts: bool = False
    ) -> Outcome:
        """If it `can_be_proved`, what `verify` leaves open is mended as if it leaked."""
        require_movable(self.program, self.run.strays)
        planner = self.planner
        with activity(f"Searching for a repair of {self._image.title}"):
            planner.search(only_inserts, progress)
        for _ in range(_MOST_ROUNDS):
            planner.wipe_exits()
            self._write_repair(heading)
            outcome = self._checks.prove(self.new.image, lists_all=can_be_proved)
            flaws = [*outcome.findings, *(outcome.doubts if can_be_proved else ())]
            has_more = planner.doubt(self._doubts(cause for flaw in flaws for cause in flaw.causes))
            if outcome.leak is None and not has_more:
                outcome = self._checks.test(self.new.image, outcome)
                has_more = planner.doubt(
                    self._doubts(cause for each in outcome.findings for cause in each.causes)
                )
            if not has_more:
                if outcome.leak is False and not outcome.doubts:
                    self._drop_needless_clears(heading)
                return outcome
            planner.settle(anneals=False)  # unlike other changes, a clear can bring no new leak
        return outcome if outcome.leak is not None else self._checks.test(self.new.image, outcome)

    def require_equivalence(self) -> None:
        """A difference is a fault of masklab's, or comes from code that breaks an assumption."""
        with activity("Proving that the new code computes what the old did"):
            starts = {
                block: self.new.linked.addresses.get(line, -1) for block, line in self.draft.starts.items()
            }
            if difference := find_difference(self.program, self.new.linked, starts):
                line = difference.block.statements[0].line
                assert line
                raise MasklabError(
                    f"the repaired code from {named(line.place)} on is not shown to do the same, in "
                    f"{difference.what}; does the code count on where its instructions lie?"
                )
            if not self._checks.give_same_outputs(self._image, self.new.image):
                raise MasklabError(
                    "the repaired code gives other outputs; does it read memory that it never wrote?"
                )

    def obstacle(self, findings: Sequence[Flaw | Finding]) -> str:
        """Why these are left."""
        if any(cause.instruction.address not in self._lines for each in findings for cause in each.causes):
            return "a leak lies in code that was not given as source"
        return "a leak is left that no clear reaches, as when no register is free"

    def _as_written(self, location: CodeLocation) -> CodeLocation:
        line = self._lines.get(location.address)
        return replace(location, file=line.place[0], line=line.place[1], source=None) if line else location

    def in_the_source(self, finding: Flaw | Finding) -> Flaw | Finding:
        """A finding in the draft, at the lines that its author wrote."""
        causes = tuple(
            Cause(
                each.effect,
                self._as_written(each.instruction),
                each.previous and self._as_written(each.previous),
            )
            for each in finding.causes
        )
        if isinstance(finding, Flaw):
            previous = finding.previous and self._as_written(finding.previous)
            return replace(
                finding, instruction=self._as_written(finding.instruction), previous=previous, causes=causes
            )
        at = causes[0].instruction if causes else finding
        return replace(finding, file=at.file, line=at.line, causes=causes)
