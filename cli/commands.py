"""The list of commands, and running one."""

from collections.abc import Sequence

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


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status, or raise its failure."""
    try:
        with masklab.make_context("masklab", list(arguments) or ["--help"]) as context:
            return int(masklab.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
