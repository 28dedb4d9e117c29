"""The list of commands, and running one."""

from collections.abc import Sequence

import click

from .argument_names import with_options
from .commands.assess import assess
from .commands.attack import cpa, template
from .commands.bench import bench
from .commands.build import build
from .commands.capture import capture
from .commands.catalogue import list_catalogue
from .commands.convert import convert
from .commands.course import assign, grade, labs
from .commands.demo import demo
from .commands.describe import describe
from .commands.detect import snr, tvla
from .commands.doctor import doctor
from .commands.dudect import dudect
from .commands.export import export
from .commands.fit import fit
from .commands.harden import harden
from .commands.run import run
from .commands.verify import verify
from .verbosity import VERBOSE


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="masklab", prog_name="masklab")
def masklab() -> None:
    """Does this cipher code leak, and at which instruction?

    Start with `masklab demo`. Exit status: 0 done or nothing found, 1 a leak or a rejected tag,
    2 bad input or a failure, 3 inconclusive.
    """


masklab.params.append(VERBOSE)
for command in (
    *(demo, list_catalogue, doctor),
    *(describe, build, export, run, bench, capture, convert, fit),
    *(tvla, snr, cpa, template, verify, harden, dudect, assess),
    *(labs, assign, grade),
):
    command.params.append(VERBOSE)
    masklab.add_command(command)


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status, or raise its failure."""
    try:
        with masklab.make_context("masklab", list(arguments) or ["--help"]) as context:
            return int(masklab.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except Exception as error:
        from ..core.errors import MasklabError

        if isinstance(error, MasklabError):
            error.args = (with_options(str(error), masklab),)
        raise
