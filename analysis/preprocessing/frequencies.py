"""Frequencies as people type them: in Hz, or in cycles a sample."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from ...core.errors import MasklabError
from ...core.traces.metadata import section_of

Frequency: TypeAlias = str | float
_TYPED = re.compile(r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})(e[-+]?\d{1,2})?\s*([kmg]?)(hz|sa?/s|sps)?", re.I)
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_NYQUIST = 0.5
#: A filter for fewer cycles a sample is not stable in floating point.
_LOWEST = 1e-6


def _parse(value: Frequency) -> tuple[float, bool]:
    """The number, and whether it is in Hz."""
    match = _TYPED.fullmatch(str(value).strip())
    if not match or not (number := float(match[1] + (match[2] or "")) * _PREFIXES[match[3].lower()]):
        raise MasklabError(
            f"{value!r} is no frequency; write one such as 7.37MHz, or 0.1 for cycles a sample"
        )
    return number, bool(match[3] or match[4]) or number >= 1


def stated_rate(meta: Mapping[str, Any]) -> float | None:
    """The samples in a second, as a scope's file or a capture records them."""
    factors = (section_of(meta, "bench").get("clock_hz"), meta.get("samples_per_cycle"))
    for parts in ((meta.get("sample_rate"),), factors):
        numbers = [part for part in parts if isinstance(part, int | float) and part > 0]
        if len(numbers) == len(parts):
            return float(math.prod(numbers))
    return None


def per_sample(value: Frequency, meta: Mapping[str, Any], sample_rate: Frequency | None) -> float:
    """A frequency in cycles a sample."""
    number, is_in_hertz = _parse(value)
    if is_in_hertz:
        if not (rate := stated_rate(meta) if sample_rate is None else _parse(sample_rate)[0]):
            raise MasklabError(
                f"these traces do not record their sample rate, which {value} needs; give `sample_rate=`"
            )
        number /= rate
    if not _LOWEST <= number < _NYQUIST:
        raise MasklabError(
            f"{value} is {number:.3g} of the sample rate, but must be from {_LOWEST:g} to under half of it"
        )
    return number


def describe(frequency: float, meta: Mapping[str, Any]) -> str:
    """In MHz, if the sample rate is known."""
    rate = stated_rate(meta)
    return f"{frequency * rate / 1e6:.4g} MHz" if rate else f"{frequency:.4g} of the sample rate"
