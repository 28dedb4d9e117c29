"""An attack's settings, checked: its target, how it ranks guesses, and where it looks first."""

from collections import Counter
from collections.abc import Iterator

from ...core.arrays import Bytes
from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...core.parsing import choose, parse_samples, whole_number
from ...core.traces.metadata import cipher_of, decrypts
from ...core.traces.source import TraceSource
from ..health.answers import Claim
from ..health.faults import Fault
from ..passes.streaming import Streamer, require_source
from . import ascon
from .attack_point import AttackPoint
from .hypotheses import Ranker, SelectionFunction, ranker_for
from .measurements import Measurements, group_of
from .screened import Screened
from .search import KNOWN_PAIRS, Search
from .templates import Templates

#: The families whose default attack is not on the S-boxes' outputs. Each gives its point and its ranker.
_OWN_ATTACKS = {"ascon": ascon.linear_layer_attack}
#: The rounds under attack are at one end, so with a known pair the search starts on this many samples there.
_FIRST_SAMPLES, _FIRST_PAIRED_SAMPLES, _GROWTH = 4096, 256, 4
DISTANCE, POINTS = 32, 32
_MOST_DISTANCE, _MOST_POINTS = 4096, 512
#: A block is overused if it makes up this fraction and this number of the traces,
_OVERUSED_FRACTION, _OVERUSED_TRACES = 0.05, 4
#: while this many other blocks occur only once.
_FEWEST_VARYING = 16


def _overused(blocks: Bytes) -> list[bytes]:
    """The blocks that make up much of a set whose others vary, as an unlabelled fixed class does."""
    counts = Counter(block.tobytes() for block in blocks)
    if sum(count == 1 for count in counts.values()) < _FEWEST_VARYING:
        return []
    least = max(_OVERUSED_FRACTION * len(blocks), _OVERUSED_TRACES)
    return [block for block, count in counts.most_common() if count >= least]


class AttackSettings:
    """The checked arguments of an attack, with what a first glance at its traces shows."""

    def __init__(
        self,
        traces: TraceSource,
        cipher: str | None,
        round: str | None,
        samples: str | slice | None,
        order: int = 1,
        distance: int | None = None,
    ) -> None:
        source = require_source(traces)
        decrypt, known = decrypts(source), cipher_of(source, cipher)
        self.target = AttackPoint.of(known, decrypt=decrypt)
        backwards = decrypt and not isinstance(known, Aead)
        last = backwards
        if round is not None:
            last = choose(str(round), ("first", "last"), "round to attack") == "last"
        if last:
            self.target = AttackPoint.of(known, last=True, decrypt=decrypt)
        self._from_the_end = self.target.last != backwards
        self.samples = parse_samples(samples, source.samples)
        self.order = whole_number(order, "the order of CPA", 1, 2)
        if distance is not None and self.order == 1:
            raise MasklabError("`distance=` goes with `order=2`")
        self._distance = None
        if self.order == 2:
            self._distance = whole_number(
                DISTANCE if distance is None else distance, "the distance", 0, _MOST_DISTANCE
            )
        self.source = Screened(source, self.samples, Claim(known, decrypt, uses_data=True))
        self.profile: Screened | None = None
        examination = self.source.examination
        pilot = examination.pilot.batch if examination else source.read(0, min(len(source), KNOWN_PAIRS))
        self.known_pair = self.target.has_pair(pilot)
        self.notes: list[str] = []
        if pilot.groups is not None:
            self.notes.append("Only the class with one key and varying inputs was used.")
            pilot = pilot.select(pilot.groups == group_of(source))
        self.overused = _overused(self.target.blocks(pilot))
        if self.overused:
            self.notes.append(f"Many traces share the block {self.overused[0].hex()}, and are left out.")
        self.ranker: Ranker = ranker_for(hypothesis=None, bit=None, target=self.target, lascar=False)

    def use_hypothesis(
        self, hypothesis: str | SelectionFunction | None, bit: int | None, lascar: bool
    ) -> None:
        own = _OWN_ATTACKS.get(self.target.block.family)
        if own and hypothesis is None and bit is None and not lascar:
            self.target, self.ranker = own(self.target)
        else:
            self.ranker = ranker_for(hypothesis, bit, self.target, lascar)

    def use_templates(self, profile: TraceSource, points: int | None, streamer: Streamer) -> None:
        profile, target = require_source(profile), self.target
        cipher_of(profile, target.cipher.name)
        if (profile.samples, decrypts(profile)) != (self.source.samples, target.decrypt):
            raise MasklabError(
                f"the profiling traces, of {profile.samples:,} samples, must be of the same operation and "
                f"length as those attacked, of {self.source.samples:,}"
            )
        points = whole_number(POINTS if points is None else points, "the number of points", 1, _MOST_POINTS)
        claim = Claim(target.cipher, target.decrypt, uses_data=True, uses_keys=True)
        self.profile = Screened(profile, self.samples, claim)
        self.ranker = Templates(
            Measurements(self.profile, self.samples, target, streamer, profiling=True), points
        )
        if self.ranker.one_key:
            self.notes.append(
                "The profiling traces have one key, so the templates lean towards it. "
                "The plan fixed-vs-random-key varies it."
            )

    def _attacked_rounds(self) -> range:
        """The samples of the rounds under attack, if the source marks them."""
        starts, wanted = [*self.source.round_starts(), (self.source.samples, 0)], self.samples
        marked = [index for index, (_, number) in enumerate(starts) if number in self.target.rounds]
        marked = marked[: self.target.stages]
        if not marked:
            return range(0)
        return range(max(starts[marked[0]][0], wanted.start), min(starts[marked[-1] + 1][0], wanted.stop))

    def spans(self) -> Iterator[range]:
        """Ever wider ranges of samples. Costly products keep to the rounds, if those are known."""
        if self.order == 2 and (rounds := self._attacked_rounds()) and self.known_pair:
            yield rounds
            return
        width = _FIRST_SAMPLES if self.order == 1 else _FIRST_PAIRED_SAMPLES
        while self.known_pair and 2 * width < len(self.samples) and not isinstance(self.ranker, Templates):
            yield self.samples[-width:] if self._from_the_end else self.samples[:width]
            width *= _GROWTH
        yield self.samples

    def search(self, source: TraceSource, span: range, streamer: Streamer) -> Search:
        measurements = Measurements(
            source, span, self.target, streamer, self._distance, overused=self.overused
        )
        return Search(measurements, self.ranker)

    def subtract_levels(self) -> bool:
        """Subtract each trace's DC level from now on if it wanders, and return whether it does.

        Templates hold the level of their profile, so with them it must stay.
        """
        if self.profile is not None or not self.source.subtract_levels():
            return False
        self.notes.append("Each trace's DC level was subtracted.")
        return True

    def health(self, has_key: bool) -> list[Fault]:
        """The faults of the traces and of any profile. They are known once a pass has been made."""
        of_profile = self.profile.faults(has_key) if self.profile is not None else []
        return [*self.source.faults(has_key), *(fault.found_in("the profile") for fault in of_profile)]
