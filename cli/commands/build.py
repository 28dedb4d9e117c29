"""`masklab build`: firmware files for a board."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..terminal import print_json, say

if TYPE_CHECKING:
    from ...firmware import Image


def _round_cycles(image: Image) -> tuple[int, int] | None:
    """Where a window of rounds starts and ends, counted from the cipher's first instruction."""
    if not image.window.rounds or image.platform.is_aarch64:
        return None
    from ...capture import Simulator, record

    starts = record(Simulator(image), n=1, window="cipher").round_starts()
    return starts[image.window.rounds[0] - 1][0], starts[image.window.rounds[1]][0]


@options.add(*options.BUILD, options.WINDOW, options.JSON)
@click.command()
@options.target
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
def build(target: tuple[str, ...], out: str, **values: Any) -> None:
    """Build TARGET into ELF, HEX and BIN files for a board.

    TARGET is a cipher, a .py description or circuit, or your own files. Generated sources are written too.
    --window sets what the trigger spans when the standard SimpleSerial commands are used.
    """
    from ... import firmware
    from ...core.output_paths import require_empty

    require_empty(out)
    image = firmware.build(target, **options.given(values, (*options.BUILD, options.WINDOW)))
    if image.linked:
        raise click.UsageError("a function in a linked ELF file runs only in the simulator; give its objects")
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
