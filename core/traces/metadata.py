"""What a source says about itself, for the wording of results."""

from collections.abc import Mapping
from typing import Any

from .. import ciphers
from ..errors import MasklabError
from ..text import counted
from .source import TraceSource, describe_tally


def section_of(meta: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """One part of a `meta`. It is empty in traces that come from elsewhere."""
    return meta[name] if isinstance(meta.get(name), dict) else {}


def setting(source: TraceSource, section: str, name: str) -> Any:
    """A value from one section of the source's `meta`, or None."""
    values = source.meta.get(section)
    return values.get(name) if isinstance(values, dict) else None


def model_of(source: TraceSource) -> str | None:
    """The leakage model, if the traces are simulated."""
    model = setting(source, "bench", "model")
    return str(model) if model else None


def count_traces(source: TraceSource, count: int) -> str:
    return counted(count, "simulated trace" if model_of(source) else "trace")


def title_of(source: TraceSource) -> str:
    name = " ".join(str(part) for key in ("name", "variant") if (part := setting(source, "firmware", key)))
    return name + (", masks off" if source.meta.get("masks_off") else "")


def preprocessing_of(source: TraceSource) -> tuple[dict[str, Any], ...]:
    """The steps that the traces went through, each with its settings."""
    steps = source.meta.get("preprocessing")
    return tuple(step for step in steps if isinstance(step, dict)) if isinstance(steps, list) else ()


def notes_of(source: TraceSource) -> list[str]:
    return [*map(str, source.meta.get("notes") or ()), *describe_tally(source.meta)]


def cipher_of(source: TraceSource, claimed: str | None) -> ciphers.Cipher:
    """The cipher that the source records or the caller claims. They must agree."""
    recorded = source.meta.get("cipher")
    if not (name := claimed or recorded):
        raise MasklabError(
            f"the cipher of these traces is unknown; give `cipher=`, one of {', '.join(ciphers.CIPHERS)}"
        )
    cipher = ciphers.get(name)
    if recorded and recorded != cipher.name:
        raise MasklabError(f"these traces are of {recorded}, but `cipher=` says {cipher.name}")
    return cipher


def known_cipher(source: TraceSource, claimed: str | None = None) -> ciphers.Cipher | None:
    """Like `cipher_of`, but None where the cipher is unknown."""
    if claimed:
        return cipher_of(source, claimed)
    return ciphers.CIPHERS.get(source.meta.get("cipher") or "")


def visits_per_sample(source: TraceSource) -> int | None:
    """If the samples belong to instructions and not to times, the most visits that one adds up."""
    return int(source.meta.get("visits_per_sample", 0)) or None if source.effects else None


def argument_roles(source: TraceSource) -> dict[str, str]:
    """What each column of a described function is: `secret`, `public`, `output` or `public output`."""
    return dict(source.meta.get("arguments") or {})


def decrypts(source: TraceSource) -> bool:
    return bool(setting(source, "operation", "decrypt"))


def resampling(meta: Mapping[str, Any]) -> tuple[int, int]:
    """The recorded sample at which the traces now begin, and how many each sample stands for."""
    section = section_of(meta, "resampled")
    return int(section.get("first", 0)), int(section.get("factor", 1))


def resampled(meta: Mapping[str, Any], start: int, factor: int = 1) -> dict[str, Any]:
    """The `meta` of traces that are cut to begin at the sample `start`, and then decimated by `factor`."""
    if (start, factor) == (0, 1):
        return dict(meta)
    first, earlier = resampling(meta)
    return {**meta, "resampled": {"first": first + start * earlier, "factor": earlier * factor}}
