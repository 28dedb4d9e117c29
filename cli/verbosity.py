"""The option -v, which shows masklab's log on standard error."""

import logging

import click

from .failures import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:6.2f} s] {printable(record.getMessage())}"


def _show_log(context: click.Context, _: click.Parameter, verbosity: int) -> None:
    """Until the command ends, since a notebook runs many in one process."""
    if not verbosity:
        return
    log = logging.getLogger("masklab")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    level_before = log.level

    def restore() -> None:
        log.removeHandler(handler)
        log.setLevel(level_before)

    log.addHandler(handler)
    log.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)
    context.call_on_close(restore)


VERBOSE = click.Option(
    ["-v", "--verbose"],
    count=True,
    expose_value=False,
    callback=_show_log,
    help="Log each step to standard error. Twice, also details such as compilers' command lines.",
)
