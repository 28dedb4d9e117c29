"""Leaving out of a test what the attacker knows anyway: public outputs, and what the code declares public.

Two things are done, and neither hides any other secret.

- What the code declares public is *held*: after the mark, every trace goes on with the value that the fixed
  class has there. So it is equal in both classes, like a public input, and a secret mixed with it shows.
- The code must first unmask such a value. A bit of an exposed word is left out if, over many calls with
  random and nearly fixed secrets, it is an XOR of public bits: of this call's, or of the last one's.
  So is the Z flag of words that have only such bits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arguments import Input
from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.gf2 import orthogonal
from ...core.leakage.effects import Effect
from ...core.shares import elements
from ...firmware import Image
from ..emulator.markers import CodeMarker, marks_of
from ..engine.harness_runner import HarnessRunner
from ..inputs.calls import Calls
from ..inputs.schedule import Rows, Schedule
from ..inputs.seeds import Stream, generator, random_bytes
from .public_zeros import ZeroFlags

#: The most bytes that one call may make public.
MAX_PUBLIC_BYTES = 1280
#: There are at least so many trial calls, and so many more than there are public bits.
_FEWEST_TRIALS, _SPARE_TRIALS = 2048, 512
#: A bit that is no XOR of public bits passes each parity check half of the time.
_CHECKS = 48
_WEIGHTS = np.array([number.bit_count() for number in range(256)], np.uint8)


class Link(NamedTuple):
    """One call of a chain, in every lane."""

    rows: Rows
    is_recorded: bool


#: Runs the loaded call with a probe, and gives the samples, [sample and effect, lane].
Record: TypeAlias = Callable[..., Array]


def has_public_values(image: Image) -> bool:
    """Whether a user's code has a public output, or declares anything public."""
    if image.variant or image.external:
        return False
    marks = marks_of(image).values()
    return bool(image.layout.signature.public_results) or any(mark & CodeMarker.PUBLIC for mark in marks)


def _hamming_weights(words: Array) -> Array:
    return np.asarray(
        _WEIGHTS[np.ascontiguousarray(words)[..., None].view(np.uint8)].sum(axis=-1, dtype=np.uint8)
    )


def _room_for_published(lanes: int) -> Array:
    """[row, lane]. The engine counts the words in the first row, and puts them in the others."""
    return np.zeros((1 + MAX_PUBLIC_BYTES // 4, lanes), np.uint32)


def _too_many() -> MasklabError:
    return MasklabError(
        f"a call makes over {MAX_PUBLIC_BYTES:,} bytes public, which is more than a test can leave out; "
        "test a smaller part"
    )


def published_by_fixed_class(runner: HarnessRunner, chain: Sequence[Link]) -> list[Array]:
    """For each call of a chain, the words that it declares public if all its calls are of the fixed class."""
    held = []
    for rows, _ in chain:
        fixed = rows if rows.groups is None else rows[np.argsort(rows.groups, kind="stable")]
        runner.load(fixed.calls.first_repeated(runner.lanes))
        published = _room_for_published(runner.lanes)
        runner.run(published=published)
        if published[0, 0] >= len(published):
            raise _too_many()
        held.append(published[1 : 1 + published[0, 0], 0].copy())
    return held


@dataclass(frozen=True)
class PublicBits:
    """The bits to leave out. `masks` has them for the words of each of those `samples`, [sample, effect]."""

    samples: Array
    masks: Array

    def probe(self, capacity: int, lanes: int) -> dict[str, Array]:
        """The engine's arguments for a look at these samples' words."""
        slots = np.full(capacity, -1, np.int32)
        slots[self.samples] = np.arange(len(self.samples))
        return {"slots": slots, "words": np.zeros((*self.masks.shape, lanes), np.uint32)}

    def weights(self, words: Array) -> Array:
        """How many of the bits are set in probed words, [sample, effect, lane]."""
        return _hamming_weights(words & self.masks[:, :, None])


def _nearly(argument: Input, values: Bytes, others: Bytes, rng: np.random.Generator) -> Bytes:
    """Each value with one element from `others`, with a run of them, or with one bit flipped."""
    mixed = elements(values, argument.dtype).copy()
    for row, other in zip(mixed, elements(others, argument.dtype), strict=True):
        start, way = rng.integers(argument.length), rng.integers(3)
        if way == 0 and argument.draw is None:
            row[start : start + 1].view(np.uint8)[rng.integers(row.itemsize)] ^= 1 << int(rng.integers(8))
        else:
            stop = start + 1 if way == 1 else rng.integers(start, argument.length) + 1
            row[start:stop] = other[start:stop]
    return argument.in_range(mixed.view(np.uint8))


class PublicBitFinder:
    """Finds the `PublicBits` of some traces, from trial calls like theirs.

    `chains` gives the calls of each trial chain by its number, and `runners` a runner to make them on, which
    holds the published words. A trace has so many `samples`, each with these `effects`.
    """

    def __init__(
        self,
        schedule: Schedule,
        chains: Callable[[int], Sequence[Link]],
        runners: Callable[[], HarnessRunner],
        record: Record,
        samples: int,
        effects: Sequence[Effect],
    ) -> None:
        self._schedule = schedule
        self._signature = schedule.image.layout.signature
        self._chains = chains
        self._runners = runners
        self._record = record
        self._effects = effects
        self._shape = samples, len(effects)

    def _with_any_secrets(self, calls: Calls, random: np.random.PCG64) -> dict[str, Bytes]:
        """Half of the calls get random secrets, and a quarter get secrets that are changed a little.

        Only those tell a comparison's public verdict from the verdict on one part, which is a leak.
        """
        rng = np.random.Generator(random)
        values = {name: value.copy() for name, value in calls.values.items()}
        lanes = len(calls.seeds)
        secrets = [self._signature.inputs[name] for name in self._signature.secrets if values[name].size]
        changed = rng.integers(len(secrets), size=lanes)
        for number, secret in enumerate(secrets):
            value = values[secret.name]
            drawn = secret.random_values(partial(random_bytes, random), lanes)
            near = np.flatnonzero((changed == number) & (np.arange(lanes) % 4 == 1))
            value[near] = _nearly(secret, value[near], drawn[near], rng)
            value[::2] = drawn[::2]
        return values

    @staticmethod
    def _with_one_secret(calls: Calls, random: np.random.PCG64) -> dict[str, Bytes]:
        return calls.first_repeated(len(calls.seeds)).values

    def _trials(
        self, number: int, values_for: Callable[[Calls, np.random.PCG64], dict[str, Bytes]], at: PublicBits
    ) -> Iterator[tuple[Bytes, Array, Array]]:
        """For each recorded call of a chain: its public bytes, the probed words and the samples."""
        schedule = self._schedule
        random = generator(schedule.plan.seed, Stream.PUBLIC, number)
        runner, chain = self._runners(), self._chains(number)
        last = None
        for (rows, is_recorded), following in zip(chain, [*chain[1:], chain[-1]], strict=True):
            calls = rows.calls
            if following.is_recorded:
                values = values_for(calls, random)
                calls = Calls.split_into_shares(values, schedule.image.layout, schedule.masks(random))
            runner.load(calls)
            published = _room_for_published(runner.lanes)
            probe = at.probe(self._shape[0], runner.lanes) if is_recorded else {}
            samples = (
                self._record(runner, published=published, **probe)
                if probe
                else runner.run(published=published)
            )
            outputs = self._signature.result_values(runner.outputs())
            known = np.hstack(
                [
                    np.ascontiguousarray(published[1:].T).view(np.uint8),
                    *(outputs[result.name] for result in self._signature.public_results),
                ]
            )
            if probe:
                yield known if last is None else np.hstack([known, last]), probe["words"], samples
            last = known

    def _varying_bits(self, words: Array) -> Array:
        return np.asarray(np.bitwise_or.reduce(words, axis=2) & ~np.bitwise_and.reduce(words, axis=2))

    def _survey(self) -> tuple[PublicBits, list[int], int, int]:
        """The bits that vary with the secrets alone, each public bit over all trials, and their numbers.

        Those are the numbers of chains and of trials.
        """
        everything = PublicBits(np.arange(self._shape[0]), np.zeros(self._shape, np.uint32))
        masked, varying = np.zeros_like(everything.masks), np.zeros_like(everything.masks)
        for _, words, _ in self._trials(0, self._with_one_secret, everything):
            masked |= self._varying_bits(words)
        parts = []
        for chains in count(1):
            for known, words, _ in self._trials(chains - 1, self._with_any_secrets, everything):
                parts.append(known)
                varying |= self._varying_bits(words)
            known = np.vstack(parts)
            known = known[:, (known != known[0]).any(axis=0)]
            if known.shape[1] > 2 * MAX_PUBLIC_BYTES:
                raise _too_many()
            if len(known) >= max(_FEWEST_TRIALS, 8 * known.shape[1] + _SPARE_TRIALS):
                break
        columns = np.packbits(np.unpackbits(known, axis=1).T, axis=1, bitorder="little")
        public = [int.from_bytes(column.tobytes(), "little") for column in columns]
        masks = varying & ~masked
        samples = np.flatnonzero(masks.any(axis=1))
        return PublicBits(samples, masks[samples]), [*public, (1 << len(known)) - 1], chains, len(known)

    def find(self) -> PublicBits:
        candidates, public, chains, trials = self._survey()
        if not len(candidates.samples):
            return candidates
        starts = random_bytes(generator(self._schedule.plan.seed, Stream.PUBLIC), _CHECKS, trials // 8)
        vectors = orthogonal(public, (int.from_bytes(start.tobytes(), "little") for start in starts))
        packed = b"".join(vector.to_bytes(trials // 8, "little") for vector in vectors)
        checks = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little").reshape(_CHECKS, -1) == 1

        parities = np.zeros((_CHECKS, *candidates.masks.shape), np.uint32)
        is_one_word = np.ones(candidates.masks.shape, bool)
        zero_flags = ZeroFlags(self._effects)
        for number in range(chains):
            for _, words, samples in self._trials(number, self._with_any_secrets, candidates):
                lanes = words.shape[2]
                for parity, check in zip(parities, checks[:, :lanes], strict=True):
                    parity ^= np.bitwise_xor.reduce(words[:, :, check], axis=2)
                checks = checks[:, lanes:]
                zero_flags.add(words)
                # A pooled sample adds several words, whose XOR could hide a secret that comes twice.
                recorded = samples.reshape(*self._shape, lanes)[candidates.samples]
                is_one_word &= (recorded == _hamming_weights(words)).all(axis=2)
        masks = np.where(is_one_word, candidates.masks & ~np.bitwise_or.reduce(parities), 0).astype(np.uint32)
        masks |= np.where(is_one_word, candidates.masks & zero_flags.public_bits(masks), 0).astype(np.uint32)
        has_any = masks.any(axis=1)
        return PublicBits(candidates.samples[has_any], masks[has_any])
