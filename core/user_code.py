"""Running the user's own Python, so that its errors point into their file."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import MasklabError


def explain(error: BaseException, path: Path) -> MasklabError:
    """The error as one line that names the last line of the user's file that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    line = lines[-1] if lines else None
    cause = str(error)
    if isinstance(error, SyntaxError):
        line, cause = error.lineno, error.msg
    where = f"{path.name}:{line}" if line else path.name
    kind = "" if isinstance(error, MasklabError) else f"{type(error).__name__}: "
    return MasklabError(f"{where}: {kind}{cause}")


def _lies_in(folder: Path, name: str) -> bool:
    """Whether a module came from the folder. A package without `__init__.py` has a path and no file."""
    top = name.partition(".")[0]
    module = sys.modules.get(top)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(place and Path(place).parent == folder for place in places)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a script import its neighbours. They are then forgotten, as another may have namesakes."""
    if str(folder) in sys.path:
        yield
        return
    known = set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        for name in [name for name in set(sys.modules) - known if _lies_in(folder, name)]:
            del sys.modules[name]
        sys.path.remove(str(folder))
        sys.path_importer_cache.pop(str(folder), None)


def run_file(path: Path) -> dict[str, Any]:
    """Run a file like any Python script, and return the names that it defines."""
    namespace: dict[str, Any] = {"__name__": path.stem + "_for_masklab", "__file__": str(path)}
    try:
        with _importing_from(path.absolute().parent):
            exec(compile(path.read_bytes(), str(path), "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise explain(error, path) from error
    return namespace


def call_users(function: Callable[..., Any], what: str, *arguments: Any) -> Any:
    """Call a function of the user's. `what` names it in any error."""
    try:
        return function(*arguments)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        file = getattr(getattr(function, "__code__", None), "co_filename", "Python")
        raise MasklabError(f"{what} failed at {explain(error, Path(file))}") from error
