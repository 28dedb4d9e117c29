"""What a fit returns."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.errors import MasklabError
from ...core.formats.model_file import rounded, to_json
from ...core.leakage.model import LeakageModel
from ...core.output_paths import require_new


@dataclass(frozen=True)
class FitResult:
    """A model that is fitted to a chip, and how good it is.

    Attributes:
        model: The model, for a `Simulator`.
        r2: The share of the variance between traces that it explains, over all samples of held-out traces.
        ceiling: The share that is no noise, and so the most that any model could explain. None if unknown.
        control: `r2` when each held-out trace is given the inputs of another. It must not be above zero.
        traces: The number of traces that were used, of which a quarter were held out.
        weights: Each effect's ADC codes for a bit, or 0 if it was not seen.
        intervals: For each effect that was seen, three standard errors below and above its weight.
        bounds: For each effect that was not seen, the most that its weight can be. One that the code never
            exercises has none.
        missing: Each meeting of values that the chip shows and `pipeline` lacks, with its `effect`, its
            `description` and the `r2` that it adds. These are in force in `model`.
        are_rules_settled: Whether the traces tell the model's operand rules from all others.
    """

    model: LeakageModel
    r2: float
    ceiling: float | None
    control: float
    traces: int
    weights: Mapping[str, float] = field(repr=False)
    intervals: Mapping[str, tuple[float, float]] = field(repr=False)
    bounds: Mapping[str, float] = field(repr=False)
    missing: tuple[Mapping[str, Any], ...] = field(repr=False)
    are_rules_settled: bool = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab fit --json` prints, and what a model file holds."""
        return {
            "r2": rounded(self.r2),
            "ceiling": self.ceiling and rounded(self.ceiling),
            "control": rounded(self.control),
            "traces": self.traces,
            "are_rules_settled": self.are_rules_settled,
            "missing": list(self.missing),
            "intervals": {name: list(map(rounded, ends)) for name, ends in self.intervals.items()},
            **to_json(self.model),
        }

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the model to a new `.json` file, which `load_model` and `--model` read.

        Args:
            file: Its path.

        Returns:
            That path.

        Raises:
            MasklabError: If the file exists, or cannot be written.
        """
        path = require_new(file, ".json")
        try:
            path.write_text(json.dumps(self.to_dict(), indent=1) + "\n", "utf-8")
        except OSError as error:
            raise MasklabError(f"cannot write {path}: {error.strerror}") from None
        return path
