"""How a check looks at an answer in C or assembly. It builds the file itself, whatever the cell's options."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ... import capture, dudect, firmware, masking
from ...core.traces.source import CodeLocation
from .base import Array, Wrong, require


def _line(file: str | None, line: int | None) -> str:
    return f"line {line} of {PurePath(file).name}" if file else "a library routine"


def _students_place(at: CodeLocation) -> tuple[str | None, int | None]:
    """The gates are inlined helpers that the lab gives, so the line to mend is the one that uses them."""
    return at.call_sites[-1] if at.call_sites else (at.file, at.line)


def source(answer: object) -> Path:
    if not isinstance(answer, str | os.PathLike):
        raise Wrong("Give the variable that the %%masklab cell sets, which is named after its file.")
    return Path(answer)


@dataclass(frozen=True)
class Task:
    """What code must compute. `outputs` maps the 32-bit words of input and key to those of the output."""

    outputs: Callable[..., Sequence[Array]]
    input_words: int
    output_words: int
    key_words: int = 0
    random_words: int = 0
    shares: int = 2

    @property
    def layout(self) -> dict[str, Any]:
        names = ("input", "output", "key", "random")
        return {"shares": self.shares, **{f"{n}_bytes": 4 * getattr(self, f"{n}_words") for n in names}}

    def bench(self, answer: object, model: str = "value", compiler: str | None = None) -> capture.Simulator:
        """The answer on a simulator, once it has given the right outputs."""
        image = firmware.build(source(answer), compiler=compiler, **self.layout)
        bench = capture.Simulator(image, model=model)
        plan = "fixed-vs-random-key" if self.key_words else "random"
        rows = capture.record(bench, plan=plan, n=256, window="all", seed=1).read()
        assert rows.inputs is not None and rows.outputs is not None
        given = rows.inputs if rows.keys is None else np.hstack([rows.inputs, rows.keys])
        words, got = np.ascontiguousarray(given).view("<u4"), np.ascontiguousarray(rows.outputs).view("<u4")
        right = np.stack(self.outputs(*words.T), axis=1)
        if (got != right).any():
            row, word = np.argwhere(got != right)[0]
            joined = " with its shares XORed" if self.shares > 1 else ""
            raise Wrong(
                f"It computes something else. For the words {' '.join(f'{w:08x}' for w in words[row])}, "
                f"word {word} of the output{joined} is {got[row, word]:08x}, not {right[row, word]:08x}."
            )
        return bench


def proof(bench: capture.Simulator) -> masking.VerifyResult:
    return masking.verify(capture.single_step(bench, window="all"))


def require_proof(bench: capture.Simulator, hint: str) -> str:
    result = proof(bench)
    if flaws := result.findings or result.unproved:
        flaw = flaws[0]
        at, before = flaw.instruction, flaw.previous
        after = f", after `{before.text}` at line {_students_place(before)[1]}" if before else ""
        state = "leaks" if result.leak else "cannot be proved"
        raise Wrong(
            f"The output is right, but `{at.text}` at {_line(*_students_place(at))} {state}{after}: "
            f"{flaw.description}. {hint}"
        )
    require(result.leak is False, result.summary)
    return f"The outputs are right, and it is proved free of first-order leaks under the model {bench.model}."


def require_cycles(bench: capture.Simulator, most: int, hint: str) -> str:
    layout = bench.image.layout
    cycles = bench.run(bytes(layout.key), bytes(layout.input), window="all", seed=1).cycles
    require(cycles <= most, f"It works, but takes {cycles} modelled cycles, and {most} are allowed. {hint}")
    return f"It takes {cycles} modelled cycles."


def require_constant_time(answer: object, layout: dict[str, Any], hint: str) -> str:
    result = dudect.matrix(source(answer), window="all", seed=1, **layout)
    for build in result.builds:
        if build.result and build.result.findings:
            finding = build.result.findings[0]
            raise Wrong(
                f"The output is right, but with {build.compiler} {build.level} a secret decides a "
                f"{finding.kind} at {_line(finding.file, finding.line)}. {hint}"
            )
    require(result.leak is False, result.summary)
    return f"The outputs are right, and it is constant time in all {len(result.builds)} builds."
