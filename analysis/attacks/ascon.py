"""CPA on Ascon's initialisation, after the linear layer of round 1 (Samwel and Daemen, 2017).

Leave out what the nonce N0, N1 does not change. Two lanes then leave the first S-boxes as

    y4 = N0 ^ (N1 & ~K0)        y1 = N1 ^ (N0 & ~D), where D = K0 ^ K1 ^ the round constant.

At that point a wrong guess predicts a bare bit of the nonce, which leaks anyway. But the linear layer XORs
three bits of a lane. That is a parity of the nonce, which three bits of the key select, and the seven other
guesses predict nothing. Each key bit lies in three such triples, and gets the vote of all three.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ...core.ciphers import ascon
from ...core.traces.source import TraceSource
from ..accumulators.class_sums import counts_of, spectra
from ..detection.window import recorded_rounds
from .attack_point import AttackPoint, RoundKeys
from .hypotheses import Curves, Ranker
from .measurements import Measurements, group_of
from .scoring import Ranking

#: In a cell, the bits of K0, K1, N0 and N1.
_K0, _K1, _N0, _N1 = 3, 2, 1, 0
#: For each stage: the nonce's bit that is always added, the one that the key selects, and the lane.
_STAGES = ((_N0, _N1, 4), (_N1, _N0, 1))
_GUESSES = 8
#: Whether each of a triple's three key bits is set, by guess.
_IS_SET = (np.arange(_GUESSES) >> np.arange(3)[:, None]) & 1
#: The parity that each guess predicts. A clear key bit selects the nonce's.
_PARITIES = _GUESSES + (np.arange(_GUESSES) ^ (_GUESSES - 1))
#: So many columns are kept: those in which the triples correlate most.
_KEPT_COLUMNS = 512
_VOTING_ROUNDS = 30
_SURVEYED_NONCES = 2048


def _triples(stage: int) -> Array:
    """The three cells behind each bit of the stage's lane, indexed [3, bit]."""
    rotations = np.array([0, *ascon.ROTATIONS[_STAGES[stage][2]]])
    return np.asarray((np.arange(ascon.LANE_BITS) + rotations[:, None]) % ascon.LANE_BITS)


@dataclass(frozen=True, eq=False)
class LinearLayer(AttackPoint):
    """Its first stage finds the 64 bits of K0, and its second those of D."""

    @property
    def classes(self) -> int:
        return 2 * _GUESSES

    @property
    def has_sbox_outputs(self) -> bool:
        return False

    @property
    def is_conditional(self) -> bool:
        return False

    def _first_cells(self, key: bytes, blocks: Bytes) -> Bytes:
        return self.block.sbox_inputs(key, blocks, 1)

    def _constant_bits(self) -> Bytes:
        """The round constant, which lies where K1 does."""
        cells = self._first_cells(
            bytes(self.block.key_bytes), np.zeros((1, self.block.block_bytes), np.uint8)
        )
        return np.asarray((cells[0] >> _K1) & 1, np.uint8)

    def before_key(self, blocks: Bytes, earlier: RoundKeys) -> Bytes:
        """For each triple, the three bits that the key selects from, under the XOR of the other three."""
        added, selected, _ = _STAGES[len(earlier)]
        cells = self._first_cells(bytes(self.block.key_bytes), blocks)
        known: Array = np.zeros_like(cells)
        for place, positions in enumerate(_triples(len(earlier))):
            moved = cells[:, positions]
            known ^= ((moved >> selected) & 1) << place | ((moved >> added) & 1) << 3
        return known

    def advice(self, source: TraceSource, samples: range) -> str:
        rounds = recorded_rounds(source, samples)
        if rounds is not None and self.rounds[-1] not in rounds:
            return "The attacked bits are read in round 2, which these traces do not hold. Record rounds:1-2."
        batch = source.read(0, min(len(source), _SURVEYED_NONCES))
        nonces = self.blocks(
            batch if batch.groups is None else batch.select(batch.groups == group_of(source))
        )
        counts = [np.bincount(column, minlength=self.classes) for column in self.before_key(nonces, ()).T]
        if not _are_balanced(np.array(counts)).all():
            return (
                "The attack needs nonces whose bits all vary freely, and these are a counter or otherwise "
                "uneven. So its failure says nothing of the device, and more such traces will not help."
            )
        if source.meta.get("cipher"):
            return ""
        return (
            "Check that the nonces are in step with the traces, and the version: "
            f"{ascon.ASCON_AEAD128.name} is the standard, and {ascon.ASCON_128.name} is version 1.2."
        )

    def round_keys(self, key: bytes) -> RoundKeys:
        cells = self._first_cells(key, np.zeros((1, self.block.block_bytes), np.uint8))[0]
        return ((cells >> _K0) & 1).tobytes(), (((cells >> _K0) ^ (cells >> _K1)) & 1).tobytes()

    def master_keys(self, cells: Bytes) -> Bytes:
        first, difference = np.hsplit(cells, self.stages)
        second = first ^ difference ^ self._constant_bits()
        return self.block.master_keys([np.asarray(first << _K0 | second << _K1, np.uint8)])


def _are_balanced(counts: Array) -> Array:
    """Whether each triple's bits of the nonce vary freely. If not, a wrong guess can stand for a bare bit."""
    expected = counts.mean(axis=1)
    return np.asarray(counts.min(axis=1) >= expected / 2 - 3 * np.sqrt(expected))


def _triple_scores(measurements: Measurements, earlier: RoundKeys) -> Floats:
    """The largest r squared of each guess, indexed [triple, guess].

    A column in which other triples leak too is the likelier place, so each pays for its rank among those.
    """
    kept = np.zeros((ascon.LANE_BITS, _GUESSES, 0), np.float32)
    for _, sums in measurements.known_sums(earlier):
        is_usable = _are_balanced(counts_of(sums))[:, None, None]
        for tile in spectra(sums):
            kept = np.concatenate([kept, np.where(is_usable, np.square(tile[:, _PARITIES]), 0)], axis=2)
            if kept.shape[2] >= 2 * _KEPT_COLUMNS:
                kept = _leakiest(kept)
    kept = _leakiest(kept)
    return np.asarray(
        (kept - 2 * np.log1p(np.arange(kept.shape[2])) / measurements.traces).max(axis=2), float
    )


def _leakiest(squares: Array) -> Array:
    return squares[:, :, np.argsort(-squares.max(axis=1).sum(axis=0), kind="stable")[:_KEPT_COLUMNS]]


def _best_bits(scores: Floats, triples: Array) -> Array:
    """Key bits whose triples have a high total score, by passing messages as a max-sum decoder does."""
    votes = np.zeros(triples.shape)  # what each triple says for each of its bits being set
    for _ in range(_VOTING_ROUNDS):
        totals = np.bincount(triples.ravel(), votes.ravel())
        others = totals[triples] - votes
        beliefs = scores + others.T @ _IS_SET
        leads = [beliefs[:, bits == 1].max(axis=1) - beliefs[:, bits == 0].max(axis=1) for bits in _IS_SET]
        votes = (votes + np.array(leads) - others) / 2
    return np.asarray(np.bincount(triples.ravel(), votes.ravel()) > 0, np.intp)


def _bit_scores(scores: Floats, triples: Array) -> Floats:
    """The total score with each bit clear and set, while the others are at their best. [bit, value]"""
    guesses = (_best_bits(scores, triples)[triples] << np.arange(3)[:, None]).sum(axis=0)
    totals = np.zeros((ascon.LANE_BITS, 2))
    for place, bits in enumerate(triples):
        for value in (0, 1):
            totals[bits, value] += scores[np.arange(len(scores)), guesses & ~(1 << place) | value << place]
    return totals


class Parities(Ranker):
    """Ranks the two values of each key bit."""

    methods = ("parities",)

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        scores = _bit_scores(_triple_scores(measurements, earlier), _triples(len(earlier)))
        return {"parities": Ranking(scores, is_decisive=True)}

    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        """Those of the triple that starts at each key bit."""
        for piece, sums in measurements.known_sums(earlier):
            yield piece, (np.abs(tile[:, _PARITIES]) for tile in spectra(sums))

    def curve_of(self, earlier: RoundKeys, guesses: Array) -> Array:
        return np.asarray((guesses[_triples(len(earlier))] << np.arange(3)[:, None]).sum(axis=0))


def linear_layer_attack(sboxes: AttackPoint) -> tuple[AttackPoint, Parities]:
    """The linear layer's results lie in round 1, and are read in round 2."""
    same = {field.name: getattr(sboxes, field.name) for field in fields(sboxes)}
    point = replace(LinearLayer(**same), guesses=np.arange(2, dtype=np.uint8), rounds=range(1, 3))
    return point, Parities()
