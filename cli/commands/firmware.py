"""The commands that build and run firmware: list, build, run and capture."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import check_plot, open_bench
from ..terminal import exit_status, print_json, print_table, printable, progress_bar, say

if TYPE_CHECKING:
    from ...capture import RunResult
    from ...firmware import Image
    from ...firmware.catalogue import Entry

_target = click.argument("target", nargs=-1, required=True)


def _architectures() -> dict[str, list[str]]:
    """The platforms of each."""
    from ...firmware.platforms import PLATFORMS

    found: dict[str, list[str]] = {}
    for platform in PLATFORMS.values():
        found.setdefault(platform.architecture, []).append(platform.name)
    return found


def _served() -> list[tuple[Entry, list[str]]]:
    """Each entry, and the architectures on which its cipher and variant mean that entry."""
    from ...firmware.catalogue import CATALOGUE, select_entries

    chosen = {name: select_entries(None, None, architecture=name) for name in _architectures()}
    return [
        (entry, [name for name, entries in chosen.items() if any(entry is one for one in entries)])
        for entry in CATALOGUE
    ]


def _cipher_rows() -> Iterator[tuple[str, ...]]:
    """For each cipher, a row for the variants that run on the same architectures."""
    from ...core.ciphers import CIPHERS

    order, served = list(_architectures()), _served()
    for name, cipher in CIPHERS.items():
        places: dict[str, set[str]] = {}
        for entry, architectures in served:
            if entry.cipher == name:
                places.setdefault(entry.variant, set()).update(architectures)
        groups: dict[str, list[str]] = {}
        for variant, where in sorted(places.items(), key=lambda item: -len(item[1])):
            text = "all" if len(where) == len(order) else ", ".join(sorted(where, key=order.index))
            groups.setdefault(text, []).append(variant)
        for number, (text, variants) in enumerate(groups.items()):
            yield *(("", "") if number else (name, str(cipher.key_bytes))), text, ", ".join(variants)


def _clean_under(variant: str) -> str:
    """The models under which every cipher's entry passes."""
    from ...core.leakage import MODELS
    from ...firmware.catalogue import CATALOGUE

    entries = [entry for entry in CATALOGUE if entry.variant == variant]
    if all(entry.only_on == ("aarch64",) for entry in entries):
        return "not modelled"
    return ", ".join(model for model in MODELS if all(model in entry.passes for entry in entries)) or "none"


@options.add(options.JSON)
@click.command("list")
def list_catalogue(as_json: bool) -> None:
    """List the ciphers, variants, platforms and leakage models."""
    from ...capture.inputs.plans import PLANS
    from ...core.ciphers import CIPHERS
    from ...core.isa.registry import PROCESSORS, RULES
    from ...core.leakage import MODELS
    from ...firmware.catalogue import CATALOGUE, DEFAULT_VARIANT, VARIANTS
    from ...firmware.platforms import PLATFORMS

    models = {
        name: list(dict.fromkeys(effect.name for effect in effects)) for name, effects in MODELS.items()
    }
    if as_json:
        shown = ("cipher", "variant", "shares", "random_bytes", "passes", "fails", "choices")
        entries = [
            {**{name: getattr(entry, name) for name in shown}, "architectures": architectures}
            for entry, architectures in _served()
        ]
        listing = {"ciphers": list(CIPHERS), "variants": VARIANTS, "entries": entries}
        listing["architectures"] = _architectures()
        print_json(
            {**listing, "platforms": list(PLATFORMS), "models": models, "rules": list(RULES), "plans": PLANS}
        )
        return
    print_table(("Cipher", "Key bytes", "Runs on", "Variants"), _cipher_rows(), right=(1,))
    say("")
    rows = [
        (name + " (default)" * (name == DEFAULT_VARIANT), _clean_under(name), text)
        for name, text in VARIANTS.items()
        if any(entry.variant == name for entry in CATALOGUE)
    ]
    print_table(("Variant", "Clean under", "What it is"), rows)
    say("")
    offered: dict[tuple[str, tuple[str, ...]], list[Entry]] = {}
    for entry in CATALOGUE:
        for choice in entry.choices.items():
            offered.setdefault(choice, []).append(entry)
    choices = [
        (
            f"{name}={'|'.join(values)}",
            *(
                ", ".join(dict.fromkeys(names))
                for names in zip(*((e.cipher, e.variant) for e in entries), strict=True)
            ),
        )
        for (name, values), entries in offered.items()
    ]
    processors = {processor.title: processor for processor in PROCESSORS.values()}.values()
    print_table(("--set, default first", "Ciphers", "Variants"), choices)
    say(
        "",
        *(f"Platforms ({name}): {', '.join(names)}" for name, names in _architectures().items()),
        f"Leakage models: {', '.join(models)}",
        *(f"Operand rules for the {one.title}: {', '.join(one.rules)}" for one in processors),
        f"Plans: {', '.join(PLANS)}",
    )


def _round_cycles(image: Image) -> tuple[int, int] | None:
    """Where a window of rounds starts and ends, counted from the cipher's first instruction."""
    from ...capture import Simulator, record

    if not image.window.rounds or image.platform.is_aarch64:
        return None
    starts = record(Simulator(image), n=1, window="cipher").round_starts()
    return starts[image.window.rounds[0] - 1][0], starts[image.window.rounds[1]][0]


@options.add(*options.BUILD, options.WINDOW, options.JSON)
@click.command()
@_target
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
def build(target: tuple[str, ...], out: str, **values: Any) -> None:
    """Build TARGET into ELF, HEX and BIN files for a board.

    TARGET is a cipher, a .py circuit, or your own .c and .S files. Generated sources are written too.
    --window sets what the trigger spans when the stock SimpleSerial commands are used.
    """
    from ... import firmware
    from ...core.output_paths import require_empty

    require_empty(out)
    image = firmware.build(target, **options.given(values, (*options.BUILD, options.WINDOW)))
    rounds = _round_cycles(image)
    paths = image.save(out)
    files = {path.suffix[1:]: str(path) for path in paths if path.stem == "firmware"}
    if values["as_json"]:
        sources = {"sources": [str(path) for path in paths[len(files) :]]}
        window = {"window": str(image.window), "window_cycles": rounds}
        print_json({**image.describe(), **files, **window, **sources, "flash_bytes": len(image.flash)})
    else:
        say(
            f"Built {image.title} for {image.platform.name} with {image.compiler}: "
            f"{len(image.flash):,} bytes of flash."
        )
        say(*map(str, paths))
        if rounds:
            say(
                f"The trigger spans the whole call, in which {image.window} is modelled cycles "
                f"{rounds[0]:,} to {rounds[1]:,} of the cipher. Select them with the scope's offset."
            )


def _emulated_counts(image: Image, result: RunResult, values: Mapping[str, Any]) -> dict[str, Any]:
    """A figure for each byte means something only for a whole call of a block cipher."""
    from ...firmware.window import Window

    layout = image.layout
    whole = Window.parse(values["window"] or "cipher", image.rounds) == Window() and not layout.tag
    per_byte = (result.instructions or 0) / (layout.blocks * layout.input) if whole else None
    return {"instructions": result.instructions, "instructions_per_byte": per_byte, "blocks": layout.blocks}


def _describe_counts(instructions: int, instructions_per_byte: float | None, blocks: int) -> str:
    text = f"{instructions:,} instructions under emulation"
    if instructions_per_byte is None:
        return text
    return text + f" for {blocks} blocks" * (blocks > 1) + f", {instructions_per_byte:,.1f} per byte"


@options.add(*options.CALL, *options.BUILD, options.ON, options.SCOPE, options.JSON)
@click.command()
@_target
@click.option("--key", default="", metavar="HEX", help="The key.")
@click.option(
    "--input", "data", default="", metavar="HEX", help="The block or message. A ciphertext ends in its tag."
)
@click.option("--nonce", metavar="HEX", help="An AEAD's nonce.")
@click.option("--ad", metavar="HEX", help="An AEAD's associated data.")
def run(
    target: tuple[str, ...], key: str, data: str, nonce: str | None, ad: str | None, **values: Any
) -> int:
    """Run TARGET once, and print its output and cycles: modelled, or with --on usb those of the trigger.

    --platform aarch64 is emulated, and counts instructions instead.
    """
    with open_bench(target, values) as bench:
        if not key and bench.image.layout.key:
            raise click.UsageError(f"{bench.image.name} needs a key; give --key HEX")
        result = bench.run(key, data, nonce=nonce, ad=ad, **options.given(values, options.CALL))
    output = None if result.output is None else result.output.hex()
    counts = _emulated_counts(bench.image, result, values) if bench.image.platform.is_aarch64 else {}
    if values["as_json"]:
        print_json({"output": output, "cycles": result.cycles, **counts})
    else:
        say("The tag was rejected, and no plaintext was released." if output is None else output)
        if counts:
            say(_describe_counts(**counts))
        elif values["on"] != "usb":
            say(f"{result.cycles:,} modelled cycles")
        elif result.cycles:
            say(f"{result.cycles:,} cycles with the trigger high")
    return exit_status(output is None)  # a rejected tag is a finding


@options.add(
    options.COUNT,
    *options.PLAN,
    options.FIXED,
    *options.BUILD,
    options.ON,
    *options.USB,
    *options.LEAKAGE,
    options.JOBS,
    options.PLOT,
    options.JSON,
)
@click.command()
@_target
@click.option("--out", required=True, metavar="SET", help="A new or empty folder.")
@click.option("--resume", is_flag=True, help="Continue SET up to -n traces. Repeat the other options.")
def capture(target: tuple[str, ...], out: str, resume: bool, **values: Any) -> None:
    """Record -n traces of TARGET into a trace set. The default plan is random."""
    from ...capture import record
    from ...core.formats.traceset_writer import check_folder
    from ...core.parsing import parse_count
    from ...core.traces.metadata import count_traces, notes_of
    from ..live_t import LiveT

    if values["n"] is None:
        raise click.UsageError("say how many traces to record with -n")
    count, fixed, folder = parse_count(values["n"]), options.one_fixed(values), check_folder(out, resume)
    check_plot(values)
    settings, live, measured = (
        options.given(values, (*options.PLAN, options.JOBS)),
        LiveT(),
        values["on"] == "usb",
    )
    if measured or sys.stderr.isatty():
        settings["watch"] = live.watch
    try:
        with (
            open_bench(target, values) as bench,
            progress_bar("Capturing", live.text, logged=True) as progress,
        ):
            traces = record(
                bench, n=count, fixed=fixed, out=out, resume=resume, progress=progress, **settings
            )
    except KeyboardInterrupt:
        if (folder / "meta.json").exists():
            click.echo(printable(f"The traces so far are kept in {out}. Add --resume to go on."), err=True)
        raise
    if values["plot"]:
        from ...analysis.plots import common

        common.single(common.draw_traces, traces, values["plot"])
    if values["as_json"]:
        print_json({"out": out, "traces": len(traces), "samples": traces.samples, **traces.meta})
    else:
        say(
            f"Stored {count_traces(traces, len(traces))} of {traces.samples:,} samples in {out} (plan "
            f"{traces.meta['plan']}, seed {traces.meta['seed']})."
        )
        if measured:
            say(_describe_bench(traces.meta, live.largest()), *notes_of(traces))


def _describe_bench(meta: Mapping[str, Any], largest_t: float | None) -> str:
    bench, gain = meta["bench"], meta["bench"]["setup"]["gain_db"]
    parts = [f"ChipWhisperer {bench['scope']}", meta["firmware"]["platform"]]
    parts += [] if gain is None else [f"gain {gain:g} dB"]
    absent = {"retries": "no retries", "clipped": "no clipping"}
    parts += [text for name, text in absent.items() if not any(meta["tally"][name].values())]
    gauge = "" if largest_t is None else f" Max |t| {largest_t:,.1f}; `masklab tvla` gives the verdict."
    return f"{', '.join(parts)}.{gauge}"
