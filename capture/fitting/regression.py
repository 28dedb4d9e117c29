"""Fitting the weights and the impulse, each in turn with the other held.

No weight may be negative, since a bit that flips draws current. That, and taking in only those weights that
clearly help, keeps effects that move together from cancelling each other. So the model carries over to other
code.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Floats
from .moments import EARLIEST, LATEST, Moments

#: A weight is kept if it explains this many times a sample's noise, and this share of all that is explained.
_NOISES, _LEAST_SHARE = 50.0, 1e-4
_RIDGE = 1e-9
_ROUNDS = 3
#: An impulse peaks where it first passes this share of its largest value.
_PEAK = 0.8
#: An interval reaches so many standard errors to each side.
_ERRORS = 3.0


class Solution(NamedTuple):
    """The weights that are not zero, each with its effect's number and its lag in samples."""

    effects: Array
    lags: Array
    weights: Floats
    impulse: Floats

    def explained(self, moments: Moments) -> float:
        """The share of the variance that it explains, but for the traces' very ends."""
        if not len(self.effects):
            return 0.0
        gram, right = moments.for_weights(self.impulse, self.effects, self.lags)
        return float(2 * self.weights @ right - self.weights @ gram @ self.weights) / moments.total

    def taps(self, names: Sequence[str]) -> dict[str, dict[int, float]]:
        taps: dict[str, dict[int, float]] = {}
        for effect, lag, weight in sorted(zip(*(part.tolist() for part in self[:3]), strict=True)):
            taps.setdefault(names[effect], {})[lag] = weight
        return taps


def _solve(gram: Floats, right: Floats) -> Floats:
    return np.asarray(np.linalg.solve(gram + _RIDGE * np.diag(np.diag(gram) + 1), right), np.float64)


def _not_negative(gram: Floats, right: Floats) -> Floats:
    values, vectors = np.linalg.eigh(gram)
    roots = np.sqrt(np.maximum(values, _RIDGE * values.max()))
    from scipy import optimize  # which takes longer to import than all else that a capture needs

    return np.asarray(optimize.nnls(roots[:, None] * vectors.T, vectors.T @ right / roots, maxiter=10_000)[0])


def _if_added(gram: Floats, right: Floats, chosen: Array) -> tuple[Floats, Floats]:
    """For each candidate: its product with the residual, and its variance that the chosen ones leave."""
    if not len(chosen):
        return right, np.diag(gram)
    through = _solve(gram[np.ix_(chosen, chosen)], gram[chosen])
    return right - right[chosen] @ through, np.diag(gram) - np.einsum("ij,ij->j", through, gram[chosen])


def _select(moments: Moments, impulse: Floats, step: int, single: bool = False) -> Solution:
    """Take in weights one by one, at lags `step` samples apart. With `single`, an effect gets only one."""
    each = np.arange(EARLIEST * moments.rate, LATEST * moments.rate + 1, step)
    count = len(moments.among)
    effects, lags = np.repeat(np.arange(count), len(each)), np.tile(each, count)
    gram, right = moments.for_weights(impulse, effects, lags)
    chosen, weights = np.zeros(0, int), np.zeros(0)
    is_open = np.diag(gram) > 0
    while True:
        explained = float(weights @ right[chosen])
        least = max(_NOISES * max(moments.total - explained, 0) / moments.count, _LEAST_SHARE * explained)
        products, variances = _if_added(gram, right, chosen)
        may_join = is_open & (products > 0) & (variances > 1e-6 * np.diag(gram))
        if single:
            may_join &= ~np.isin(effects, effects[chosen])
        gains = np.where(may_join, products**2 / np.where(may_join, variances, 1), 0)
        if gains.max() <= least:
            break
        is_open[gains.argmax()] = False
        chosen = np.append(chosen, gains.argmax())
        weights = _not_negative(gram[np.ix_(chosen, chosen)], right[chosen])
        chosen, weights = chosen[weights > 0], weights[weights > 0]
    while len(chosen):  # a weight that came in early may since have been made needless
        losses = weights**2 / np.diag(_solve(gram[np.ix_(chosen, chosen)], np.eye(len(chosen))))
        if losses.min() > least or len(chosen) == 1:
            break
        chosen = np.delete(chosen, losses.argmin())
        weights = _not_negative(gram[np.ix_(chosen, chosen)], right[chosen])
    return Solution(effects[chosen], lags[chosen], weights, impulse)


def _impulse(moments: Moments, effects: Array, lags: Array, weights: Floats) -> Floats:
    impulse = _solve(*moments.for_impulse(effects, lags, weights))
    return np.asarray(impulse / max(np.abs(impulse).max(), 1e-30))


def regress(moments: Moments, names: Sequence[str], guess: Mapping[str, Mapping[int, float]]) -> Solution:
    """The best weights and impulse. `guess` gives the weights to start from, by their lags in cycles."""
    rows = [
        (names.index(name), moments.rate * int(np.clip(lag, EARLIEST, LATEST)), weight)
        for name, taps in guess.items()
        for lag, weight in taps.items()
        if name in names
    ]
    effects, lags, weights = (np.array(column) for column in zip(*rows, strict=True))
    first = _impulse(moments, effects, lags, weights)
    # What a cycle leaves in the next may be the filter's doing, or that of the effects' own lags. Try both.
    by_filter = _alternate(moments, _alternate(moments, first, single=True), single=False)
    by_lags = _alternate(moments, _dying_away(first, moments.rate), single=False)
    return _best(moments, with_impulse(moments, by_filter), with_impulse(moments, by_lags))


def _dying_away(impulse: Floats, rate: int) -> Floats:
    """The impulse, but from a cycle after its first peak it only goes on decaying."""
    peak = int((np.abs(impulse) > _PEAK).argmax())
    end = peak + rate
    ratio = np.clip(impulse[end - 1] / impulse[peak], 0, 0.9) ** (1 / (rate - 1)) if rate > 1 else 0
    tail = impulse[end - 1] * ratio ** np.arange(1, len(impulse) - end + 1)
    shortened = np.concatenate([impulse[:end], tail])
    return np.asarray(shortened / np.abs(shortened).max())


def _alternate(moments: Moments, impulse: Floats, single: bool) -> Floats:
    """The impulse after some rounds of fitting the weights, and then it."""
    for _ in range(_ROUNDS):
        found = _select(moments, impulse, moments.rate, single)
        if len(found.effects):
            impulse = _impulse(moments, *found[:3])
    return impulse


def _best(moments: Moments, *solutions: Solution) -> Solution:
    """Each weight must earn its place."""
    return max(
        solutions, key=lambda found: found.explained(moments) * (1 - _LEAST_SHARE * len(found.effects))
    )


def with_impulse(moments: Moments, impulse: Floats) -> Solution:
    """The best weights for an impulse, at any phase of the cycle."""
    steps = {moments.rate, -(-moments.rate // 4)}
    return _best(moments, *(_select(moments, impulse, step) for step in sorted(steps, reverse=True)))


def intervals(found: Solution, parts: Sequence[Moments]) -> dict[int, tuple[float, float]]:
    """For each effect that was seen, an interval for its weight, from its spread over parts of the traces."""
    each = np.array([_solve(*part.for_weights(found.impulse, found.effects, found.lags)) for part in parts])
    ranges = {}
    for effect in np.unique(found.effects).tolist():
        own = found.effects == effect
        weight = float(found.weights[own].sum())
        error = _ERRORS * float(each[:, own].sum(axis=1).std(ddof=1)) / np.sqrt(len(parts))
        ranges[effect] = max(weight - error, 0), weight + error
    return ranges


def bounds(found: Solution, moments: Moments) -> dict[int, float]:
    """For each effect that the code has and that was not seen, the most that its weight can be at any lag."""
    each = moments.rate * np.arange(EARLIEST, LATEST + 1)
    noise = moments.total * max(1 - found.explained(moments), 0) / moments.count
    most = {}
    for effect in set(range(len(moments.among))) - set(found.effects.tolist()):
        effects, lags = np.append(found.effects, [effect] * len(each)), np.append(found.lags, each)
        gram, right = moments.for_weights(found.impulse, effects, lags)
        products, variances = (
            part[-len(each) :] for part in _if_added(gram, right, np.arange(len(found.lags)))
        )
        if (variances > 1e-6 * np.diag(gram)[-len(each) :]).all():
            most[effect] = float(
                (np.maximum(products, 0) / variances + _ERRORS * np.sqrt(noise / variances)).max()
            )
    return most


def gains(found: Solution, moments: Moments, candidates: Sequence[int]) -> Floats:
    """For each candidate effect, the share of the variance that it would add, at its best lag."""
    each = moments.rate * np.arange(EARLIEST, LATEST + 1)
    effects = np.append(found.effects, np.repeat(candidates, len(each)))
    gram, right = moments.for_weights(
        found.impulse, effects, np.append(found.lags, np.tile(each, len(candidates)))
    )
    products, variances = _if_added(gram, right, np.arange(len(found.lags)))
    helps = (products > 0) & (variances > 1e-6 * np.diag(gram))
    added = np.where(helps, products**2 / np.where(helps, variances, 1), 0)[len(found.lags) :]
    return np.asarray(added.reshape(len(candidates), -1).max(axis=1) / moments.total)
