"""The checks before and after a repair: what no repair can mend, whether code leaks, and what it computes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ... import analysis, capture, masking
from ...analysis import Finding
from ...capture import Simulator
from ...capture.inputs.calls import Operation
from ...capture.recording import CallOptions
from ...capture.symbolic.harness import arbitrary_calls
from ...core.activity import activity
from ...core.leakage.effects import BIT_INTERACTION, VALUE, Effect, Signal
from ...core.leakage.model import LeakageModel
from ...core.symbolic.execution import Execution
from ...core.verdict import Verdict
from ...firmware import Image
from ...firmware.window import Window
from ...masking import Flaw

_ADDRESS = Effect("address-bus", "the address itself", 4, shows=frozenset({Signal.ADDRESS}))
_SECRET_TIMING = re.compile(r"since a (branch|condition)\b.* depends on a share|the time of an instruction")
#: Unless it is told, a test takes as many traces for a run as give so many cycles, within these limits.
_TESTED_CYCLES, _FEWEST_TRACES, _MOST_TRACES = 10**8, 10_000, 100_000
#: The same for the calls that the old and the new code both make on the board model.
_COMPARED_CYCLES, _FEWEST_CALLS, _MOST_CALLS = 200_000, 8, 32
_SEED = 1


class Outcome(NamedTuple):
    """What the checks say of some code. `doubts` are what `verify` left open, if TVLA then had to decide."""

    leak: bool | None
    findings: Sequence[Flaw | Finding] = ()
    doubts: Sequence[Flaw] = ()
    assumptions: tuple[str, ...] = ()
    #: What TVLA said, or why nothing can mend the findings.
    detail: str = ""


@dataclass(frozen=True)
class Checks:
    """They all make the same call, which `options` describe, under one model."""

    model: LeakageModel
    options: CallOptions
    traces: int | None

    @property
    def _call(self) -> dict[str, Any]:
        return {
            name: getattr(self.options, name) for name in ("window", "decrypt", "ad_bytes", "message_bytes")
        }

    def execution(self, image: Image) -> Execution:
        return capture.single_step(Simulator(image, model=self.model), all_rules=True, **self._call)

    def _whole_call(self, image: Image) -> Operation:
        """A clear may lie just outside a window of functions or rounds, so cycles are counted without it."""
        operation = self.options.operation_for(image)
        return (
            replace(operation, window=Window())
            if operation.window.functions or operation.window.rounds
            else operation
        )

    def cycles(self, image: Image) -> int:
        operation = self._whole_call(image)
        device = Simulator(image, model=self.model).device
        return int(device.call(operation, arbitrary_calls(image, operation, 1)).cycles)

    def _tvla(self, image: Image, model: LeakageModel, rules: Sequence[str | None]) -> Outcome:
        count = self.traces or min(max(_TESTED_CYCLES // self.cycles(image), _FEWEST_TRACES), _MOST_TRACES)
        results = []
        for name in rules:
            with activity(f"Testing {image.title} with {count:,} traces a run"):
                bench = Simulator(image, model=model, rules=name)
                results.append(analysis.tvla(capture.campaign(bench, n=count, seed=_SEED, **self._call)))
        leak = Verdict.worst(result.leak for result in results).leak
        summary = next(result.summary for result in results if result.leak is leak)
        return Outcome(leak, [finding for result in results for finding in result.findings], detail=summary)

    def triage(self, image: Image) -> Outcome:
        """Look for what is no transition: a value, a word that holds both shares, a branch or an address."""
        words = [effect for effect in self.model.effects if effect.name == BIT_INTERACTION]
        execution = self.execution(image)
        result = masking.verify(replace(execution, effects=(VALUE, _ADDRESS, *words)))
        if result.leak:  # a bare value is the worse fault, and the other findings must not crowd it out
            bare = masking.verify(replace(execution, effects=(VALUE, _ADDRESS))) if words else result
            return Outcome(True, bare.findings or result.findings)
        if timing := [flaw for flaw in result.unproved if _SECRET_TIMING.search(flaw.description)]:
            return Outcome(True, timing)
        if result.leak is None:
            tested = self._tvla(image, self.model, [None])
            mere = {VALUE.name, BIT_INTERACTION, "length"}
            if values := [finding for finding in tested.findings if mere.intersection(finding.effects)]:
                return Outcome(True, values)
        return Outcome(result.leak)

    def prove(self, image: Image, lists_all: bool) -> Outcome:
        result = masking.verify(self.execution(image), all_findings=lists_all)
        return Outcome(result.leak, result.findings, result.unproved, result.assumptions)

    def test(self, image: Image, unproved: Outcome) -> Outcome:
        """TVLA, under each set of operand rules, for code that `verify` could not decide."""
        tested = self._tvla(image, self.model, list(image.platform.processor.rules))
        return tested._replace(doubts=unproved.doubts, assumptions=unproved.assumptions)

    def give_same_outputs(self, old: Image, new: Image) -> bool:
        """Whether both answer random calls alike, on Unicorn's model of the board."""
        operation = self._whole_call(old)
        count = min(max(_COMPARED_CYCLES // self.cycles(old), _FEWEST_CALLS), _MOST_CALLS)
        calls = arbitrary_calls(old, operation, count)
        olds, news = (list(Simulator(image).device.answers(operation, calls)) for image in (old, new))
        return olds == news
