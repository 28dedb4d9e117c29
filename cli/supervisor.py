"""Running a command in a child process, whose exit status is never taken for its result.

A native library that runs out of memory may call `exit(1)` or `abort()`, which Python cannot catch, and
status 1 would read as a leak. So the child hands over its result by another way.
"""

import ctypes
import mmap
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

_NO_RESULT = 0xFF
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>


class Crash(Exception):
    """The child ended before the command returned."""


def supervise(command: Callable[[], int]) -> int:
    """The command's status. Only the parent returns: the child leaves by SystemExit."""
    result, parent = mmap.mmap(-1, 1), os.getpid()
    result[0] = _NO_RESULT
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a caller that ignores it would leave nothing to wait for
    signal.pthread_sigmask(signal.SIG_BLOCK, _interruptions())  # until each side has its handlers
    child = os.fork()
    if not child:
        _follow(parent)
        with suppress(Exception):  # the parent reports that there is no result
            result[0] = command()
        sys.exit()
    ending = _wait(child)
    if result[0] == _NO_RESULT:
        raise Crash(_explain(ending))
    return result[0]


def _interruptions() -> set[signal.Signals]:
    return {signal.SIGINT, signal.SIGUSR1}


def _follow(parent: int) -> None:
    """Make this process end with its parent, and take interruptions from that alone.

    Ctrl-C reaches both processes, and `kill -INT` only the parent. Either way the command must see one.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        sys.exit()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would pass to the compilers that it starts
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _interruptions())


def _wait(child: int) -> int:
    """The child's exit status, or the negative of the signal that ended it."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, lambda *_: os.kill(child, signal.SIGUSR1))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _interruptions())
    _, ending = os.waitpid(child, 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return os.waitstatus_to_exitcode(ending)


def _explain(ending: int) -> str:
    if ending >= 0:
        how = f"a library or a script ended it with status {ending}"
    else:
        how = (signal.strsignal(-ending) or f"signal {-ending}").lower()
    return (
        f"the command stopped before it had a result ({how}); "
        "if memory is short, use fewer --jobs, or a narrower --window or --samples"
    )
