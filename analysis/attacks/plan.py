"""An attack's settings, checked: its target, how it ranks guesses, and where it looks first."""

from collections.abc import Iterator

from ...core.errors import MasklabError
from ...core.source import TraceSource
from ...core.values import choose, parse_samples, whole_number
from ..provenance import cipher_of, decrypts
from ..streaming import Streamer, require_source
from .hypotheses import Ranker, SelectionFunction, ranker_for
from .measurements import Measurements
from .search import KNOWN_PAIRS, Search
from .targets import Target
from .templates import Templates

#: The rounds under attack are at one end, so with a known pair the search starts on this many samples there.
_FIRST_SAMPLES, _FIRST_PAIRED_SAMPLES, _GROWTH = 4096, 256, 4
DISTANCE, POINTS = 32, 32
_MOST_DISTANCE, _MOST_POINTS = 4096, 512


class Plan:
    def __init__(
        self,
        traces: TraceSource,
        cipher: str | None,
        round: str | None,
        samples: str | slice | None,
        order: int = 1,
        distance: int | None = None,
    ) -> None:
        self.source = source = require_source(traces)
        decrypt, known = decrypts(source), cipher_of(source, cipher)
        self.target = Target.of(known, decrypt=decrypt)
        backwards = decrypt and self.target.block is known
        if backwards if round is None else choose(str(round), ("first", "last"), "round to attack") == "last":
            self.target = Target.of(known, True, decrypt)
        self._from_the_end = self.target.last != backwards
        self.samples, self.order = (
            parse_samples(samples, source.samples),
            whole_number(order, "the order of CPA", 1, 2),
        )
        if distance is not None and self.order == 1:
            raise MasklabError("--distance goes with --order 2")
        self._distance = None
        if self.order == 2:
            self._distance = whole_number(
                DISTANCE if distance is None else distance, "the distance", 0, _MOST_DISTANCE
            )
        self.known_pair = self.target.has_pair(source.read(0, min(len(source), KNOWN_PAIRS)))
        self.notes: list[str] = []
        self.ranker: Ranker = ranker_for(None, None, self.target, False)

    def use_hypothesis(
        self, hypothesis: str | SelectionFunction | None, bit: int | None, lascar: bool
    ) -> None:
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
        self.ranker = Templates(Measurements(profile, self.samples, target, streamer, profiling=True), points)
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
        return Search(Measurements(source, span, self.target, streamer, self._distance), self.ranker)
