"""How a check looks at an answer in C or assembly. It builds the file itself, whatever the cell's options."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ... import capture, dudect, firmware, masking
from ...capture.inputs.calls import Calls, Operation
from ...core.traces.source import CodeLocation
from .base import Array, Wrong, fresh, require


def _line(file: str | None, line: int | None) -> str:
    return f"line {line} of {PurePath(file).name}" if file else "a library routine"


def _students_place(at: CodeLocation) -> tuple[str | None, int | None]:
    """The gates are inlined helpers that the lab gives, so the line to mend is the one that uses them."""
    return at.call_sites[-1] if at.call_sites else (at.file, at.line)


def _quoted(answer: object, *places: tuple[str | None, int | None]) -> str:
    """Those lines of the answer, since a notebook does not show their numbers."""
    path = source(answer)
    lines = path.read_text("utf-8", "replace").split("\n")
    numbers = dict.fromkeys(
        line for file, line in places if file and line and PurePath(file).name == path.name
    )
    return "\n".join(f"{number:3}  {lines[number - 1].strip()}" for number in numbers if number <= len(lines))


def outputs_for(bench: capture.Simulator, keys: Array, inputs: Array) -> Array:
    """The output bytes of a call for each row of key and input."""
    calls = Calls.split_into_shares({"key": keys, "input": inputs}, bench.image.layout, fresh().bytes)
    answers = bench.device.answers(Operation(bench.image.window_named("all")), calls)
    return np.array([list(output) for _, output in answers], np.uint8)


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
        rows = capture.record(bench, plan=plan, n=256, window="all").read()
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

    def output_shares(self, answer: object) -> Array:
        """The bits of the output's shares in many calls, between which only the random words change."""
        sizes = {name: size * self.shares for name, size in self.layout.items() if name != "random_bytes"}
        image = firmware.build(source(answer), **{**self.layout, **sizes, "shares": 1})
        keys, inputs = (
            fresh().integers(0, 256, size, np.uint8) for size in (image.layout.key, image.layout.input)
        )
        outputs = outputs_for(capture.Simulator(image), np.tile(keys, (64, 1)), np.tile(inputs, (64, 1)))
        return np.unpackbits(outputs, axis=1)

    def require_fresh_mask(self, answer: object) -> None:
        """A uniform bit stays the same in all 64 calls with a chance of 2 ** -63."""
        stuck = int((np.ptp(self.output_shares(answer), axis=0) == 0).sum())
        require(
            not stuck,
            f"The output is not under a fresh mask: {stuck} bits of its shares stay the same when only the "
            "random words change. The next gate relies on that mask.",
        )


def proof(bench: capture.Simulator) -> masking.VerifyResult:
    return masking.verify(capture.single_step(bench, window="all"))


def require_proof(answer: object, bench: capture.Simulator, hint: str) -> str:
    result = proof(bench)
    if flaws := result.findings or result.unproved:
        flaw = flaws[0]
        at, before = flaw.instruction, flaw.previous
        after = f", after `{before.text}` at line {_students_place(before)[1]}" if before else ""
        state = "leaks" if result.leak else "cannot be proved"
        raise Wrong(
            f"The output is right, but `{at.text}` at {_line(*_students_place(at))} {state}{after}: "
            f"{flaw.description}. {hint}",
            _quoted(answer, *(_students_place(one) for one in (before, at) if one)),
        )
    require(result.leak is False, result.summary)
    return f"The outputs are right, and it is proved free of first-order leaks under the model {bench.model}."


def require_cycles(bench: capture.Simulator, most: int, hint: str) -> str:
    """The slowest of several inputs counts."""
    key, size, random = bench.image.layout.key, bench.image.layout.input, fresh()
    inputs = (bytes(size), b"\xff" * size, *(random.bytes(size) for _ in range(4)))
    cycles = max(bench.run(random.bytes(key), one, window="all").cycles for one in inputs)
    require(cycles <= most, f"It works, but takes {cycles} modelled cycles, and {most} are allowed. {hint}")
    return f"It takes {cycles} modelled cycles."


def require_constant_time(answer: object, layout: dict[str, Any], hint: str) -> str:
    result = dudect.matrix(source(answer), window="all", **layout)
    for build in result.builds:
        if build.result and build.result.findings:
            finding = build.result.findings[0]
            raise Wrong(
                f"The output is right, but with {build.compiler} {build.level} a secret decides a "
                f"{finding.kind} at {_line(finding.file, finding.line)}. {hint}",
                _quoted(answer, (finding.file, finding.line)),
            )
    require(result.leak is False, result.summary)
    return f"The outputs are right, and it is constant time in all {len(result.builds)} builds."
