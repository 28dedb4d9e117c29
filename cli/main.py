"""The entry point. It loads the commands only where it can report a failure to load them."""

import ctypes
import gc
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from .announcer import announcing_slow_work
from .failures import FAILURE, INTERRUPTED, describe, report
from .supervisor import Crash, supervise

#: NumPy and SciPy need most of this to load, and OpenBLAS tries for ever to get its part.
_LEAST_ADDRESS_SPACE = 256 << 20
_THREAD_STACK_BYTES = 8 << 20
#: At Python's default of 700, looking for cycles takes a tenth of the time that imports do.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_M_ARENA_MAX, _LIMITED_ARENAS = -8, 2  # the first is from glibc's <malloc.h>


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line in this process, with a line and a status for each failure."""
    try:
        from .dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except BaseException as error:  # SystemExit too, or a user's script could choose the verdict
        if os.environ.get("MASKLAB_DEBUG"):
            traceback.print_exc()
        return report(describe(error), arguments)


def _address_space() -> int | None:
    """The bytes that `ulimit -v` allows, if it is set."""
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _spare_address_space() -> None:
    """Keep it for data. Each thread would reserve a stack of `ulimit -s`, and 64 MiB for malloc."""
    threading.stack_size(_THREAD_STACK_BYTES)
    os.environ.setdefault("MALLOC_ARENA_MAX", str(_LIMITED_ARENAS))  # for the programs that we start
    with suppress(AttributeError):  # only glibc has arenas
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _LIMITED_ARENAS)


def _run(arguments: Sequence[str]) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would compete with --jobs
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if limit := _address_space():
        if limit < _LEAST_ADDRESS_SPACE:
            return report(f"out of memory: `ulimit -v` allows only {limit >> 20} MiB; raise it", arguments)
        _spare_address_space()
    with announcing_slow_work():
        status = invoke(arguments)
    # Python would search all its modules for cycles several times on the way out. Once closes any file.
    gc.collect()
    gc.freeze()
    return status


def main() -> NoReturn:
    arguments, status = sys.argv[1:], FAILURE
    with suppress(Exception):  # there may be nowhere to print, and Python's own status for that is 1
        try:
            status = supervise(lambda: _run(arguments)) if hasattr(os, "fork") else _run(arguments)
        except Crash as crash:
            report(str(crash), arguments)
        except Exception as error:
            report(describe(error), arguments)
    sys.exit(status)
