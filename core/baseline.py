"""A baseline: the findings of an earlier result, which a later check lists apart.

Addresses and line numbers move with every edit. So a cause is recognised by its effect, and by the function
and the source text of its instruction and of the earlier one.
"""

import json
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from .errors import MasklabError
from .fileio.text import read_text
from .findings import Cause

MAX_BASELINE_BYTES = 256 << 20


class HasCauses(Protocol):
    """A finding of any check."""

    @property
    def causes(self) -> Sequence[Cause]: ...


_Finding = TypeVar("_Finding", bound=HasCauses)


def _instruction_key(listed: Mapping[str, Any]) -> Hashable:
    """Without source text, only the very same instruction at the same address will do."""
    if listed["source"]:
        return listed["function"], listed["source"]
    return listed["function"], listed["address"], listed["instruction"]


def _cause_key(listed: Mapping[str, Any]) -> Hashable:
    previous = listed["previous"]
    return listed["effect"], _instruction_key(listed), _instruction_key(previous) if previous else None


def _count_lines(causes: Iterable[Mapping[str, Any]]) -> dict[Hashable, int]:
    """How many lines have each cause. Lines can read alike, and each use of a macro counts as one."""
    lines: dict[Hashable, set[Hashable]] = {}
    for cause in causes:
        chain = tuple((place["file"], place["line"]) for place in (cause, *cause["call_sites"]))
        lines.setdefault(_cause_key(cause), set()).add(chain)
    return {key: len(chains) for key, chains in lines.items()}


class Baseline:
    """The accepted causes, given as JSON values. One that holds none is false."""

    def __init__(self, causes: Iterable[Mapping[str, Any]] = ()) -> None:
        self._lines = _count_lines(causes)

    def __bool__(self) -> bool:
        return bool(self._lines)

    def holds(self, cause: Cause) -> bool:
        """Whether it has that cause at some line."""
        return _cause_key(cause.to_dict()) in self._lines

    def split(self, findings: Iterable[_Finding]) -> tuple[tuple[_Finding, ...], tuple[_Finding, ...]]:
        """The new findings, and the known ones. Give it all that one check has found.

        A finding is known if it has causes, and the baseline has each at no fewer lines than there are now.
        """
        if not self:
            return tuple(findings), ()
        listed = [(finding, [cause.to_dict() for cause in finding.causes]) for finding in findings]
        lines = _count_lines(cause for _, causes in listed for cause in causes)
        new, known = list[_Finding](), list[_Finding]()
        for finding, causes in listed:
            if causes and all(lines[key] <= self._lines.get(key, 0) for key in map(_cause_key, causes)):
                known.append(finding)
            else:
                new.append(finding)
        return tuple(new), tuple(known)


def read_baseline(file: Baseline | str | os.PathLike[str] | None, **expected: object) -> Baseline:
    """The baseline in a result that `--json` printed, or an empty one for None.

    `expected` gives keys that the result must have alike, such as the order of a test. None is an absent key.
    """
    if file is None or isinstance(file, Baseline):
        return file or Baseline()
    if not isinstance(file, str | os.PathLike):
        raise MasklabError(f"`baseline=` must name a JSON file, not {file!r:.60}")
    path = Path(file).expanduser()
    try:
        result = json.loads(read_text(path, MAX_BASELINE_BYTES))
        findings = [*result["findings"], *result.get("known", ())]
        baseline = Baseline(cause for finding in findings for cause in finding["causes"])
    except OSError as error:
        raise MasklabError(f"cannot read the baseline {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise MasklabError(
            f"{path} is no baseline; give what this version's tvla, verify or dudect prints as JSON"
        ) from None
    for name, value in expected.items():
        if result.get(name) != value:
            raise MasklabError(
                f"the baseline {path} is of another check: its {name} is {json.dumps(result.get(name)):.60}, "
                f"not {json.dumps(value)}"
            )
    return baseline
