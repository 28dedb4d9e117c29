"""`masklab run`: one call, with its output and its cycles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import open_bench
from ..terminal import exit_status, print_json, say

if TYPE_CHECKING:
    from ...capture import RunResult
    from ...firmware import Image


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
    if blocks > 1:
        text += f" for {blocks} blocks"
    return f"{text}, {instructions_per_byte:,.1f} per byte"


@options.add(*options.CALL, *options.BUILD, options.ON, options.SCOPE, options.JSON)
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
