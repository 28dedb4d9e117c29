"""`masklab describe`: a first draft of a function's description."""

from typing import Any

import click

from .. import options
from ..terminal import print_json, say

_BUILDING = (options.PLATFORM, options.COMPILER, *options.COMPILER_FLAGS)


@options.add(*_BUILDING, options.JSON)
@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--function", required=True, metavar="NAME", help="The function to describe.")
def describe(files: tuple[str, ...], function: str, **values: Any) -> None:
    """Print a first draft of the description of a function in FILES.

    FILES are .c, .S, .s, .o and .a files, or one linked .elf. Save the draft as a .py file in this folder,
    and fill in each ... of it. Any command then takes that file as its TARGET.
    """
    from ... import workflows

    draft = workflows.describe(files, function, **options.given(values, _BUILDING))
    if values["as_json"]:
        print_json({"description": draft})
    else:
        say(*draft.splitlines())
