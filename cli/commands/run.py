"""`masklab run`: one call, with its output and its cycles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import open_bench
from ..terminal import as_typed, exit_status, print_json, say

if TYPE_CHECKING:
    from ...capture import RunResult
    from ...capture.bench import Bench
    from ...firmware import Image


def _emulated_counts(image: Image, result: RunResult, values: Mapping[str, Any]) -> dict[str, Any]:
    """A figure for each byte means something only for a whole call of a block cipher."""
    from ...firmware.window import Window

    layout = image.layout
    whole = image.window_named(values["window"] or "cipher") == Window() and not layout.tag
    per_byte = (result.instructions or 0) / (layout.blocks * layout.input) if whole else None
    return {"instructions": result.instructions, "instructions_per_byte": per_byte, "blocks": layout.blocks}


def _describe_counts(instructions: int, instructions_per_byte: float | None, blocks: int) -> str:
    text = f"{instructions:,} instructions under emulation"
    if instructions_per_byte is None:
        return text
    if blocks > 1:
        text += f" for {blocks} blocks"
    return f"{text}, {instructions_per_byte:,.1f} per byte"


def _print_cycles(result: RunResult, values: Mapping[str, Any]) -> None:
    from ...core.text import counted

    if values["on"] != "usb":
        words = f", {counted(result.random_words, 'random word')}" if result.random_words else ""
        say(f"{result.cycles:,} modelled cycles{words}")
    elif result.cycles:
        say(f"{result.cycles:,} cycles with the trigger high")


def _call_function(bench: Bench, values: Mapping[str, Any]) -> None:
    """Call a described function, and print what went in and what came out."""
    options.refuse(values, [options.DECRYPT], "a described function does one thing")
    signature = bench.image.layout.signature
    result = bench.call(values["arguments"], **options.given(values, options.CALL))
    parts = {"arguments": result.arguments, "results": result.results}
    if values["as_json"]:
        lists = {part: {name: array.tolist() for name, array in each.items()} for part, each in parts.items()}
        output = (result.output or b"").hex()
        print_json({"output": output, "cycles": result.cycles, **lists, "random_words": result.random_words})
        return
    for direction, each in zip(("in ", "out"), parts.values(), strict=True):
        say(*(f"{direction} {name}={as_typed(signature[name], array)}" for name, array in each.items()))
    _print_cycles(result, values)


@options.add(options.ARG, *options.CALL, *options.BUILD, options.ON, options.SCOPE, options.JSON)
@click.command()
@options.target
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

    A described function gets what --arg gives, and random values for its other arguments.
    --platform aarch64 is emulated, and counts instructions instead.
    """
    with open_bench(target, values) as bench:
        if bench.image.function:
            if key or data or nonce is not None or ad is not None:
                raise click.UsageError(f"{bench.image.name} has arguments of its own; give them with --arg")
            _call_function(bench, values)
            return 0
        options.refuse(values, [options.ARG], "it is for a described function")
        if not key and bench.image.layout.key:
            raise click.UsageError(f"{bench.image.name} needs a key; give --key HEX")
        result = bench.run(key, data, nonce=nonce, ad=ad, **options.given(values, options.CALL))
    output = None if result.output is None else result.output.hex()
    counts = _emulated_counts(bench.image, result, values) if bench.image.platform.is_aarch64 else {}
    if values["as_json"]:
        words = {"random_words": result.random_words} if result.random_words else {}
        print_json({"output": output, "cycles": result.cycles, **counts, **words})
    else:
        say("The tag was rejected, and no plaintext was released." if output is None else output)
        if counts:
            say(_describe_counts(**counts))
        else:
            _print_cycles(result, values)
    return exit_status(output is None)  # a rejected tag is a finding
