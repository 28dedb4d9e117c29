"""The settings of an assessment, and how it reports its progress."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...analysis.preprocessing.steps import Preprocessing
from ...core.traces.source import Progress, TraceSource

#: It gets the name of a step, the work done in it, and that step's total.
StepProgress = Callable[[str, int, int], None]


@dataclass(frozen=True, kw_only=True)
class AssessmentOptions:
    """The arguments of `assess`, checked. Its docstring says what each means."""

    traces: int
    order: int = 1
    control: TraceSource | str | os.PathLike[str] | None = None
    cipher: str | None = None
    key: bytes | str | None = None
    fixed: Sequence[bytes | str] = ()
    arguments: Mapping[str, Any] | None = None
    plan: str | None = None
    vary: str | None = None
    window: str | None = None
    decrypt: bool = False
    ad_bytes: int | None = None
    message_bytes: int | None = None
    masks_off: bool = False
    seed: int | None = None
    summed: bool = False
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    jobs: int | None = None
    scheduler: Any = None
    progress: StepProgress | None = None

    def progress_of(self, step: str) -> Progress | None:
        return partial(self.progress, step) if self.progress else None

    @property
    def call(self) -> dict[str, Any]:
        """The keyword arguments that say which operation runs."""
        return {name: getattr(self, name) for name in ("window", "decrypt", "ad_bytes", "message_bytes")}

    @property
    def capture(self) -> dict[str, Any]:
        """Those of `capture.record` and `capture.campaign`, but for the count and the fixed values."""
        return self.call | {
            name: getattr(self, name) for name in ("arguments", "plan", "key", "vary", "masks_off", "seed")
        }

    @property
    def analysis(self) -> dict[str, Any]:
        """Those that every test and attack takes."""
        return {"samples": self.preprocessing.samples_left, "jobs": self.jobs, "scheduler": self.scheduler}
