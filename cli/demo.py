"""`masklab demo`: unmasked ciphers fall, masking stops the attack, and what masking in C leaves open."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .analyse import print_findings
from .terminal import DONE, INCONCLUSIVE, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from ..analysis import CpaResult, TvlaResult

CIPHERS = ("gift128", "gift-cofb", "aes128")
TVLA_TRACES, CPA_TRACES = 10_000, 5_000
#: CPA needs only the first rounds. Recording no more keeps the demo short.
CPA_WINDOW = "rounds:1-3"
DEFAULT_FOLDER, DEFAULT_SEED = "masklab-demo", 1


@dataclass(frozen=True)
class Act:
    """One way to build and measure each cipher, and the claim that the measurements put to the test."""

    label: str
    variant: str
    model: str
    masks_off: bool
    #: Whether the story needs a leak and a key (True), neither (False), or takes what comes (None).
    falls: bool | None


ACTS = (
    Act("unmasked", "fixsliced-c", "value", masks_off=False, falls=True),
    Act("masked", "masked-c", "value", masks_off=False, falls=False),
    Act("masks off", "masked-c", "value", masks_off=True, falls=True),
    Act("masked", "masked-c", "pipeline", masks_off=False, falls=None),
)


@dataclass(frozen=True)
class Scene:
    cipher: str
    act: Act
    tvla: TvlaResult
    cpa: CpaResult
    compiler: str

    @property
    def as_told(self) -> bool:
        return self.act.falls is None or self.tvla.leak == self.cpa.recovered == self.act.falls

    def row(self) -> tuple[str, ...]:
        verdict = {True: "leak", False: "clean", None: "unclear"}[self.tvla.leak]
        key = "recovered" if self.cpa.recovered else "not found"
        return self.cipher, self.act.label, self.act.model, verdict, f"{self.tvla.max_t:,.1f}", key

    def to_dict(self) -> dict[str, Any]:
        tvla = self.tvla.to_dict()
        tvla |= {"finding_count": len(tvla["findings"]), "findings": tvla["findings"][:3]}
        settings = {name: getattr(self.act, name) for name in ("variant", "model", "masks_off")}
        return {
            "cipher": self.cipher,
            **settings,
            "compiler": self.compiler,
            "tvla": tvla,
            "cpa": self.cpa.to_dict(),
        }


def _play(cipher: str, act: Act, seed: int, compiler: str | None, jobs: int | None) -> Scene:
    from .. import analysis, capture, firmware

    image = firmware.build(cipher, variant=act.variant, compiler=compiler)
    bench = capture.Simulator(image, model=act.model)
    tested = capture.record(bench, plan="fixed-vs-random", n=TVLA_TRACES, masks_off=act.masks_off, seed=seed)
    attacked = capture.record(bench, n=CPA_TRACES, window=CPA_WINDOW, masks_off=act.masks_off, seed=seed)
    return Scene(
        cipher, act, analysis.tvla(tested, jobs=jobs), analysis.cpa(attacked, jobs=jobs), image.compiler
    )


def _story(by_act: Sequence[Sequence[Scene]]) -> Iterator[str]:
    """Sentences made from the results, whatever they are."""
    openings = (
        "1. Unmasked, when only values leak:",
        "2. Masked with two shares, under the same test and attack:",
        "3. The same masked code with its masks set to zero:",
        "4. Masked again, when transitions in registers, latches and buses leak too:",
    )
    for opening, scenes in zip(openings, by_act, strict=True):
        leaks, keys = sum(s.tvla.leak is True for s in scenes), sum(s.cpa.recovered for s in scenes)
        yield opening
        yield f"   {leaks} of {len(scenes)} leak, and {keys} of {len(scenes)} give up their key."


def _free_folder() -> Path:
    """The default folder, numbered if an earlier demo's is in the way."""
    names = (Path(DEFAULT_FOLDER if number == 1 else f"{DEFAULT_FOLDER}-{number}") for number in count(1))
    return next(path for path in names if not path.exists())


@options.add(options.COMPILER, options.JOBS, options.JSON)
@click.command()
@click.option("--out", metavar="DIR", help=f"A new or empty folder for the plots. Default: {DEFAULT_FOLDER}.")
@click.option("--seed", type=int, default=DEFAULT_SEED, metavar="N", help=f"Default: {DEFAULT_SEED}.")
def demo(out: str | None, seed: int, compiler: str | None, jobs: int | None, as_json: bool) -> int:
    """Attack GIFT-128, GIFT-COFB and AES, unmasked and masked, in the simulator."""
    from ..analysis import plots
    from ..core.folders import create_empty, require_empty

    folder = require_empty(out or _free_folder())
    scenes: list[Scene] = []
    with progress_bar("Building, testing and attacking") as progress:
        for cipher in CIPHERS:
            for act in ACTS:
                progress(len(scenes), len(CIPHERS) * len(ACTS))
                scenes.append(_play(cipher, act, seed, compiler, jobs))
    by_act = [[scene for scene in scenes if scene.act is act] for act in ACTS]

    create_empty(folder)
    files = [folder / name for name in ("tvla.png", "cpa.png", "results.json")]
    plots.grid(plots.draw_tvla, [[scene.tvla for scene in row] for row in by_act], files[0])
    plots.grid(plots.draw_cpa, [[scene.cpa for scene in row] for row in by_act], files[1])
    report = {
        "seed": seed,
        "rows": [scene.to_dict() for scene in scenes],
        "files": [str(file) for file in files],
    }
    files[2].write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")

    surprises = [scene for scene in scenes if not scene.as_told]
    if as_json:
        print_json(report)
    else:
        say(f"Simulated Cortex-M4, built with {scenes[0].compiler}, seed {seed}.")
        say(f"TVLA on {TVLA_TRACES:,} traces, effect by effect. CPA on {CPA_TRACES:,} noisy traces.", "")
        headings = ("Cipher", "Build", "Model", "TVLA", "Max |t|", "CPA: key")
        print_table(headings, [scene.row() for row in by_act for scene in row], right=(4,))
        say("", *_story(by_act))
        if findings := by_act[-1][0].tvla.findings:
            say("", f"The strongest of the {len(findings)} leaking instructions in masked {CIPHERS[0]}:")
            print_findings(findings[:1])
        say(
            "",
            *(f"Unexpected: {s.cipher}, {s.act.label}. {s.tvla.summary} {s.cpa.summary}" for s in surprises),
        )
        say("Clean means that nothing was detected in these traces under that model.")
        say(f"Plots and figures: {', '.join(map(str, files))}")
    return INCONCLUSIVE if surprises else DONE
