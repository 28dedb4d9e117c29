"""The entry point: the list of commands, and how every failure becomes one line and exit status 2."""

import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from .assess import assess
from .attack import cpa, template
from .benchmark import bench
from .convert import convert
from .course import assign, grade, labs
from .demo import demo
from .detect import snr, tvla
from .doctor import doctor
from .export import export
from .generate import verify
from .operate import build, capture, list_catalogue, run
from .terminal import FAILURE, INTERRUPTED, printable
from .timing import dudect


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="masklab", prog_name="masklab")
def masklab() -> None:
    """Does this cipher code leak, and at which instruction?

    Start with `masklab demo`. Exit status: 0 done or nothing found, 1 a leak or a rejected tag,
    2 bad input or a failure, 3 inconclusive.
    """


for command in (demo, list_catalogue, run, build, capture, convert, verify, bench, export, doctor):
    masklab.add_command(command)
for command in (tvla, snr, cpa, template, dudect, assess, labs, assign, grade):
    masklab.add_command(command)


def describe(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    from ..core.errors import MasklabError

    if isinstance(error, MasklabError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --jobs, or a narrower --window or --samples"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"internal error, {type(error).__name__}: {error} (set MASKLAB_DEBUG=1 for the traceback)"


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status, or raise its failure."""
    try:
        with masklab.make_context("masklab", list(arguments) or ["--help"]) as context:
            return int(masklab.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code


def invoke(arguments: Sequence[str]) -> int:
    """`dispatch`, with a line and a status for each failure. None may look like a verdict."""
    try:
        return dispatch(arguments)
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except Exception as error:
        if os.environ.get("MASKLAB_DEBUG"):
            import traceback

            traceback.print_exc()
        message = " ".join(describe(error).splitlines())
        click.echo(f"error: {printable(message)}", err=True)
        if "--json" in arguments:
            click.echo(json.dumps({"error": message}))
        return FAILURE


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would compete with --jobs
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(invoke(sys.argv[1:]))
