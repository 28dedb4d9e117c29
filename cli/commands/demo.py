"""`masklab demo`: unmasked ciphers fall, masking without hardening leaks, and hardened builds hold."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..progress import progress_bar
from ..terminal import exit_status, print_json, print_table, say
from .assess import run_assessment
from .detect import print_findings
from .harden import print_fixes

if TYPE_CHECKING:
    from ...analysis import CpaResult, TvlaResult
    from ...firmware import Image
    from ...masking import VerifyResult
    from ...workflows import HardenResult

CIPHERS = ("gift128", "gift-cofb", "aes128")
TVLA_TRACES = 10_000
CPA_TRACES = 5_000
REPORT_TRACES = 2_000
#: CPA needs only the first rounds. Recording no more keeps the demo short.
CPA_WINDOW = "rounds:1-3"
DEFAULT_FOLDER = "masklab-demo"
DEFAULT_SEED = 1


@dataclass(frozen=True)
class Act:
    """One way to build and measure each cipher, and the claim that the measurements put to the test."""

    label: str
    opening: str
    variant: str
    masks_off: bool
    #: Whether the story needs a leak, and whether it needs a key or, with None, takes what comes.
    leaks: bool
    gives_key: bool | None


ACTS = (
    Act("unmasked", "Unmasked", "fixsliced", masks_off=False, leaks=True, gives_key=True),
    Act(
        "unhardened",
        "Masked with our rebuild of the published schemes, which is not the authors' code",
        "masked-paper",
        masks_off=False,
        leaks=True,
        gives_key=None,
    ),
    Act(
        "hardened",
        "Masked and hardened, under the same test and attack",
        "masked",
        masks_off=False,
        leaks=False,
        gives_key=False,
    ),
    Act(
        "masks off",
        "The same hardened code with its masks set to zero",
        "masked",
        masks_off=True,
        leaks=True,
        gives_key=True,
    ),
)


@dataclass(frozen=True)
class Scene:
    """The test and the attack on one cipher in one act."""

    cipher: str
    act: Act
    tvla: TvlaResult
    cpa: CpaResult
    compiler: str

    @property
    def is_as_claimed(self) -> bool:
        return self.tvla.leak is self.act.leaks and self.act.gives_key in (None, self.cpa.recovered)

    def row(self) -> tuple[str, ...]:
        verdict = {True: "leak", False: "clean", None: "unclear"}[self.tvla.leak]
        key = "recovered" if self.cpa.recovered else "not found"
        return self.cipher, self.act.label, self.act.variant, verdict, f"{self.tvla.max_t:,.1f}", key

    def to_dict(self) -> dict[str, Any]:
        tvla = self.tvla.to_dict()
        tvla |= {"finding_count": len(tvla["findings"]), "findings": tvla["findings"][:3]}
        settings = {"variant": self.act.variant, "model": self.tvla.model, "masks_off": self.act.masks_off}
        return {
            "cipher": self.cipher,
            **settings,
            "compiler": self.compiler,
            "tvla": tvla,
            "cpa": self.cpa.to_dict(),
        }


def _build(cipher: str, variant: str, compiler: str | None) -> Image:
    from ... import firmware

    return firmware.build(cipher, variant=variant, compiler=compiler)


def _build_all(compiler: str | None, jobs: int | None) -> dict[tuple[str, str], Image]:
    """The generator is Python, so it needs processes to use more than one core. The slowest go first."""
    from ...core.traces.read_ahead import choose_jobs

    wanted = list(dict.fromkeys((cipher, act.variant) for act in ACTS[::-1] for cipher in CIPHERS[::-1]))
    images: dict[tuple[str, str], Image] = {}
    with (
        ProcessPoolExecutor(min(choose_jobs(jobs, 0), len(wanted)), get_context("spawn")) as pool,
        progress_bar("Generating and building") as progress,
    ):
        for name, future in [(name, pool.submit(_build, *name, compiler)) for name in wanted]:
            progress(len(images), len(wanted))
            images[name] = future.result()
    return images


def _play(image: Image, act: Act, seed: int, jobs: int | None) -> Scene:
    from ... import analysis, capture

    bench = capture.Simulator(image)
    tested = capture.record(bench, plan="fixed-vs-random", n=TVLA_TRACES, masks_off=act.masks_off, seed=seed)
    attacked = capture.record(bench, n=CPA_TRACES, window=CPA_WINDOW, masks_off=act.masks_off, seed=seed)
    return Scene(
        image.name, act, analysis.tvla(tested, jobs=jobs), analysis.cpa(attacked, jobs=jobs), image.compiler
    )


def _story(by_act: Sequence[Sequence[Scene]]) -> Iterator[str]:
    """Sentences made from the results, whatever they are."""
    for number, (act, scenes) in enumerate(zip(ACTS, by_act, strict=True), 1):
        leaks = sum(scene.tvla.leak is True for scene in scenes)
        keys = sum(scene.cpa.recovered for scene in scenes)
        yield f"{number}. {act.opening}:"
        yield f"   {leaks} of {len(scenes)} leak, and {keys} of {len(scenes)} give up their key."


def _repair_a_gadget(compiler: str | None) -> tuple[VerifyResult, HardenResult]:
    """The proof that an AND in plain C leaks, and its repair."""
    from ... import capture, firmware, masking, notebooks, workflows

    description = Path(notebooks.__file__).with_name("samples") / "and2.py"
    bench = capture.Simulator(firmware.build(description, compiler=compiler))
    return masking.verify(capture.single_step(bench)), workflows.harden(bench)


def _print_repair(before: VerifyResult, repair: HardenResult) -> None:
    say("", "`masklab harden` mends such leaks in your own code. Here it is given a masked AND in plain C.")
    say(before.summary, "")
    print_fixes(repair.fixes, len(repair.fixes))
    say("", repair.summary)


def _free_folder() -> Path:
    """The default folder, numbered if an earlier demo's is in the way."""
    names = (Path(DEFAULT_FOLDER if number == 1 else f"{DEFAULT_FOLDER}-{number}") for number in count(1))
    return next(path for path in names if not path.exists())


@options.add(options.COMPILER, options.JOBS, options.JSON)
@click.command()
@click.option("--out", metavar="DIR", help=f"A new or empty folder for the files. Default: {DEFAULT_FOLDER}.")
@click.option("--seed", type=int, default=DEFAULT_SEED, metavar="N", help=f"Default: {DEFAULT_SEED}.")
def demo(out: str | None, seed: int, compiler: str | None, jobs: int | None, as_json: bool) -> int:
    """Attack GIFT-128, GIFT-COFB and AES, unmasked and masked, in the simulator, and repair a gadget."""
    from ...analysis.plots import attacks, common, detection
    from ...core.activity import activity
    from ...core.output_paths import create_empty, require_empty
    from ...workflows.report.page import write_report

    folder = require_empty(out or _free_folder())
    images = _build_all(compiler, jobs)
    scenes: list[Scene] = []
    with progress_bar("Testing and attacking") as progress:
        for cipher in CIPHERS:
            for act in ACTS:
                progress(len(scenes), len(CIPHERS) * len(ACTS))
                scenes.append(_play(images[cipher, act.variant], act, seed, jobs))
    by_act = [[scene for scene in scenes if scene.act is act] for act in ACTS]
    unrepaired, repair = _repair_a_gadget(compiler)

    create_empty(folder)
    names = ("tvla.png", "cpa.png", "results.json", "report.html", "report.json")
    tvla_plot, cpa_plot, results, page, _ = files = [folder / name for name in names]
    with activity("Drawing the plots"):
        common.grid(detection.draw_tvla, [[scene.tvla for scene in row] for row in by_act], tvla_plot)
        common.grid(attacks.draw_cpa, [[scene.cpa for scene in row] for row in by_act], cpa_plot)
    report = {
        "seed": seed,
        "rows": [scene.to_dict() for scene in scenes],
        "repair": {"before": unrepaired.to_dict(), "after": repair.to_dict()},
        "files": [str(file) for file in files],
    }
    results.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    assessed = {"variant": ACTS[1].variant, "n": REPORT_TRACES, "seed": seed, "compiler": compiler}
    write_report(run_assessment(CIPHERS[:1], jobs=jobs, **assessed), page)

    surprises = [scene for scene in scenes if not scene.is_as_claimed]
    if as_json:
        print_json(report)
    else:
        say(f"Simulated Cortex-M4 under the model pipeline, built with {scenes[0].compiler}, seed {seed}.")
        say(f"TVLA on {TVLA_TRACES:,} traces, effect by effect. CPA on {CPA_TRACES:,} noisy traces.", "")
        headings = ("Cipher", "Build", "Variant", "TVLA", "Max |t|", "CPA: key")
        print_table(headings, [scene.row() for row in by_act for scene in row], right=(4,))
        say("", *_story(by_act))
        if findings := by_act[1][0].tvla.findings:
            say(
                "",
                f"The strongest of the {len(findings)} leaking instructions in the unhardened {CIPHERS[0]}:",
            )
            print_findings(findings[:1])
        _print_repair(unrepaired, repair)
        say(
            "",
            *(f"Unexpected: {s.cipher}, {s.act.label}. {s.tvla.summary} {s.cpa.summary}" for s in surprises),
        )
        say("Clean means that nothing was detected in these traces under that model.")
        say(f"Plots and figures: {tvla_plot}, {cpa_plot}, {results}")
        say(f"Open {page} for the report on the unhardened {CIPHERS[0]}, and click a peak.")
    is_repaired = unrepaired.leak and repair.verdict == "proved"
    return exit_status(False if is_repaired and not surprises else None)
