"""`masklab convert`: stored traces, copied into another format."""

from dataclasses import asdict
from typing import Any

import click

from .. import options
from ..open_target import preprocessing, require_few
from ..progress import progress_bar
from ..terminal import print_json, say

_FILES = (
    *options.FILES,
    click.Option(["--nonces"], metavar="FILE", help="An array or hex lines of an AEAD's nonces."),
    click.Option(["--ad"], metavar="FILE", help="The same for its associated data."),
    click.Option(["--key"], metavar="HEX", help="The key of every trace."),
    click.Option(["--decrypt"], is_flag=True, help="The traces are of decryptions."),
    *options.LAYOUT,
)


@options.add(*_FILES, options.FIXED, options.COUNT, *options.PREPROCESSING, options.JSON)
@click.command()
@click.argument("traces", nargs=-1, required=True)
@click.argument("out")
@click.option("--layout", metavar="lascar|ets|ascad", help="For HDF5. Default: lascar, or ets for .ets.")
@click.option("--samples", metavar="A:B", help="Keep only these samples, from 0 and without B.")
def convert(traces: tuple[str, ...], out: str, layout: str | None, **values: Any) -> None:
    """Copy stored TRACES to OUT, in the format of its suffix.

    OUT must be new. It ends in .cwp, .zip, .trs, .h5, .ets, .npy or .npz, or has no suffix for a trace set.
    TRACES may also be a Zarr group, a .mat or .csv file, a scope's file, raw binary, or a folder with a file
    for each trace. Two TRACES are the fixed and the random class.
    """
    from ...core import open_traces, save_traces
    from ...core.formats.saving import check_output
    from ...core.parsing import parse_count
    from ...core.traces.source import FirstRows

    require_few(traces, takes_classes=True)
    check_output(out, layout)
    source = open_traces(*traces, fixed=options.one_fixed(values), **options.given(values, _FILES))
    if values["n"] is not None:
        source = FirstRows(source, parse_count(values["n"]))
    steps = preprocessing(values)
    source = steps.apply(source)
    with progress_bar("Converting", logged=True) as progress:
        saved = save_traces(source, out, layout, samples=steps.samples_left, progress=progress)
    notes = [*map(str, source.meta.get("notes") or ()), *saved.notes]
    if values["as_json"]:
        fields = {name: value for name, value in asdict(saved).items() if name != "path"}
        print_json({"out": out, **fields, "notes": notes})
    else:
        columns = f", with their {', '.join(saved.columns)}," if saved.columns else ""
        kind = f" ({saved.layout} layout)" if saved.layout else ""
        say(f"Wrote {saved.traces:,} traces of {saved.samples:,} samples{columns} to {out}{kind}.", *notes)
