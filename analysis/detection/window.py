"""Refusing a test on a value that the traces cannot hold, which would pass whatever the code does."""

import re

from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from ..preprocessing.decimation import before_decimation
from .intermediates import Labeller


def recorded_rounds(source: TraceSource, samples: range) -> set[int] | None:
    """The rounds within those samples, counted as they ran, or None if the traces do not tell."""
    source, samples = before_decimation(source, samples)
    starts = source.round_starts()
    if any(number for _, number in starts):
        # An AEAD runs its cipher again and again, and only the first call has named values.
        ends = [*(sample for sample, _ in starts[1:]), source.samples]
        rounds = set()
        latest = 0
        for (start, number), end in zip(starts, ends, strict=True):
            if 0 < number <= latest:
                break
            latest = max(latest, number)
            if number and start < samples.stop and end > samples.start:
                rounds.add(number)
        return rounds
    if match := re.fullmatch(r"rounds:([0-9]{1,6})-([0-9]{1,6})", str(source.meta.get("window"))):
        return set(range(int(match[1]), int(match[2]) + 1))
    return None


def require_in_window(source: TraceSource, samples: range, labeller: Labeller) -> None:
    """Raise if the traces are known not to hold the intermediate within those samples."""
    window = source.meta.get("window")
    wanted = labeller.rounds_that_hold_it()
    if labeller.may_be_key and window in ("key-schedule", "all"):
        return
    if window == "key-schedule":
        raise MasklabError(
            f"these traces are of the key schedule, which never sees {labeller.title}; "
            "test round_key, or capture another `window=`"
        )
    rounds = recorded_rounds(source, samples)
    if rounds is None or wanted is None or not rounds.isdisjoint(wanted):
        return
    if labeller.is_public and window in ("cipher", "all") and len(samples) == source.samples:
        return
    if labeller.is_public and not rounds:  # before the first round or after the last
        return
    if not rounds:
        held = "no round"
    elif len(rounds) == 1:
        held = f"round {min(rounds)}"
    else:
        held = f"rounds {min(rounds)} to {max(rounds)}"
    raise MasklabError(
        f"{labeller.title} lies outside the tested samples: it needs round {wanted[0]} as the code runs, "
        f"and they hold {held}; change `round=`, `window=` or `samples=`"
    )
