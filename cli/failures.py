"""How every failure becomes one line and exit status 2, so that none looks like a verdict.

This imports only the standard library, since what failed may be an import.
"""

import json
import sys
from collections.abc import Sequence

FAILURE, INTERRUPTED = 2, 130
_OUT_OF_MEMORY = "out of memory; use fewer --jobs, or a narrower --window or --samples"
#: How Python and the dynamic loader say that there is no room for a thread's stack or a library.
_NO_ROOM = ("can't start new thread", "failed to map segment", "cannot allocate memory")


def printable(text: str) -> str:
    """File names and the like must not carry escape sequences to the terminal.

    `core.text` has the same for reports, but importing that loads NumPy.
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _is_lack_of_memory(error: BaseException) -> bool:
    if isinstance(error, ImportError) and error.__context__ and _is_lack_of_memory(error.__context__):
        return True
    if isinstance(error, ImportError | OSError | RuntimeError):
        return any(words in str(error).lower() for words in _NO_ROOM)
    return isinstance(error, MemoryError)


def describe(error: BaseException) -> str:
    if _is_lack_of_memory(error):
        return _OUT_OF_MEMORY
    if isinstance(error, ImportError):
        return f"cannot import a package that masklab needs ({error}); install it again, or allow more memory"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, SystemExit):
        return f"code that the command ran called sys.exit({error.code!r}) before there was a result"
    import click

    if isinstance(error, click.ClickException):
        return error.format_message()
    from ..core.errors import MasklabError

    if isinstance(error, MasklabError):
        return str(error)
    return f"internal error, {type(error).__name__}: {error} (set MASKLAB_DEBUG=1 for the traceback)"


def report(cause: str, arguments: Sequence[str]) -> int:
    """Print the cause of a command line's failure, and return its status."""
    message = " ".join(cause.splitlines())
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)
    if "--json" in arguments:
        print(json.dumps({"error": message}), flush=True)
    return FAILURE
