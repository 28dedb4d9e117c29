"""An attack's settings, checked: its target, how it ranks guesses, and where it looks first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ...core.arrays import Bytes
from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...core.parsing import choose, parse_hex, parse_samples, whole_number
from ...core.text import counted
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
from .search import KNOWN_PAIRS, Search, known_pairs
from .templates import FITS, Templates

Cells: TypeAlias = int | str | Sequence[int | str] | None
#: The families whose default attack is not on the S-boxes' outputs. Each gives its point and its ranker.
_OWN_ATTACKS = {"ascon": ascon.linear_layer_attack}
#: The rounds under attack are at one end, so with a known pair the search starts on this many samples there.
_FIRST_SAMPLES, _FIRST_PAIRED_SAMPLES, _GROWTH = 4096, 256, 4
DISTANCE = 32
_MOST_DISTANCE, _MOST_POINTS = 4096, 512
#: A block is overused if it makes up this fraction and this number of the traces,
_OVERUSED_FRACTION, _OVERUSED_TRACES = 0.05, 4
#: while this many other blocks occur only once.
_FEWEST_VARYING = 16


def _parse_cells(cells: int | str | Sequence[int | str]) -> list[int]:
    """Such as `2`, `"0,3"` or `"4-7"`."""
    numbers: list[int] = []
    listed = cells if isinstance(cells, Iterable) and not isinstance(cells, str) else [cells]
    for word in " ".join(map(str, listed)).replace(",", " ").split():
        if not (match := re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", word)):
            raise MasklabError(f"cells are numbers from 0, such as 2, 0,3 or 4-7, not {word[:40]!r}")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    if not numbers:
        raise MasklabError(f"{cells!r} names no cell")
    return numbers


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
        cells: Cells = None,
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
        if cells is not None:
            self.target = self.target.with_only(_parse_cells(cells))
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

    @property
    def can_confirm(self) -> bool:
        """Whether a known pair can tell if the attack has succeeded."""
        return self.known_pair and self.target.chosen is None

    def use_hypothesis(
        self, hypothesis: str | SelectionFunction | None, bit: int | None, lascar: bool
    ) -> None:
        own = _OWN_ATTACKS.get(self.target.block.family)
        if own and hypothesis is None and bit is None and not lascar:
            if self.target.chosen is not None:
                raise MasklabError(
                    f"the attack on {self.target.cipher.name} ties its cells together; leave out `cell=`"
                )
            self.target, self.ranker = own(self.target)
        else:
            self.ranker = ranker_for(hypothesis, bit, self.target, lascar)

    def use_templates(
        self, profile: TraceSource, points: int | None, fit: str | None, streamer: Streamer
    ) -> None:
        profile, target = require_source(profile), self.target
        cipher_of(profile, target.cipher.name)
        if (profile.samples, decrypts(profile)) != (self.source.samples, target.decrypt):
            raise MasklabError(
                f"the profiling traces, of {profile.samples:,} samples, must be of the same operation and "
                f"length as those attacked, of {self.source.samples:,}"
            )
        points = None if points is None else whole_number(points, "the number of points", 1, _MOST_POINTS)
        fit = None if fit is None else choose(fit, FITS, "fit")
        for column in (target.ends[0], "keys") if not profile.only_once else ():
            if column not in (held := profile.read(0, 1).columns()) and not (
                column == "inputs" and "nonces" in held
            ):
                raise MasklabError(
                    f"the profiling traces hold no {column}, which templates need; give `profile_{column}=`"
                )
        claim = Claim(target.cipher, target.decrypt, uses_data=True, uses_keys=True)
        self.profile = Screened(profile, self.samples, claim)
        self.ranker = Templates(
            Measurements(self.profile, self.samples, target, streamer, profiling=True), points, fit
        )
        if self.ranker.fit != "classes":
            on = "bits" if self.ranker.fit == "bits" else "Hamming weight"
            self.notes.append(
                f"The templates are a regression on the {on} of the S-box's output, "
                f"at {counted(self.ranker.points or 0, 'point')}."
            )
        elif self.ranker.one_key:
            self.notes.append(
                "The profiling traces have one key, so the templates lean towards it. "
                "The plan fixed-vs-random-key varies it."
            )

    def known_key(self, key: bytes | str | None) -> bytes:
        """The true key: the one given, or else the stored one."""
        group, target = group_of(self.source), self.target
        parts = (b if b.groups is None else b.select(b.groups == group) for b in self.source.batches())
        first = next((part for part in parts if len(part)), None)
        if first is None:
            raise MasklabError("the class with one key and varying inputs, which this attack uses, is empty")
        if key is None:
            if first.keys is None:
                raise MasklabError("these traces hold no key, and a rank needs the true one; give `key=HEX`")
            given = first.keys.any(axis=1)  # tools leave zeros where they were given no key
            keys = first.keys[given] if given.any() else first.keys
            if (keys != keys[0]).any():
                raise MasklabError("these traces have several keys, but a rank needs them to share one")
            key = keys[0].tobytes()
        known = parse_hex(key, "the key", target.block.key_bytes)
        if self.known_pair and not any(
            target.fits(np.frombuffer(known, np.uint8)[None], pair)[0]
            for pair in known_pairs(first, target.ends[1])
        ):
            raise MasklabError(
                "the key does not fit the traces' inputs and outputs, so its rank would mean nothing"
            )
        return known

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
        while self.can_confirm and 2 * width < len(self.samples) and not isinstance(self.ranker, Templates):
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
