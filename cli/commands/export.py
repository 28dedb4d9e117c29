"""`masklab export`: a cipher or a circuit as source files for another project."""

from typing import Any

import click

from .. import options
from ..terminal import print_json, say

_CHOICES = (options.VARIANT, options.OPTIMIZE, options.SET, options.PLATFORM)


@options.add(*_CHOICES, options.JSON)
@click.command()
@click.argument("cipher")
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
def export(cipher: str, out: str, **values: Any) -> None:
    """Write CIPHER, or a .py circuit, as source files for your own project.

    The header documents the functions. For masked code, add --variant masked.
    """
    from ... import firmware

    files = [str(path) for path in firmware.export(cipher, out, **options.given(values, _CHOICES))]
    if values["as_json"]:
        print_json({"out": out, "files": files})
    else:
        say(*files)
