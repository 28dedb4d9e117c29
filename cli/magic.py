"""`%masklab` and `%%masklab`: the commands in a notebook, on a cell's own code."""

import keyword
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import click
from IPython.core.error import UsageError
from IPython.display import HTML, display

from ..core import MasklabError
from ..firmware.build_spec import SOURCE_SUFFIXES
from ..firmware.cache import cache_folder, content_key
from .dispatch import dispatch
from .failures import describe

_PLOTTED = ("tvla", "snr", "cpa", "template")
_USAGE = "%%masklab [COMMAND] NAME.c|NAME.S|NAME.py [OPTIONS]"


def _words(line: str) -> list[str]:
    """As a shell splits them, but that a backslash stays, since Windows has it in paths."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape = True, ""
    try:
        return list(lexer)
    except ValueError as error:
        raise click.UsageError(f"{str(error).lower()} in {line}") from None


def _surroundings(name: str, variables: Mapping[str, Any]) -> str:
    """A line by which a description finds the files in the notebook's folder, and earlier cells by name."""
    cells = {
        variable: str(value)
        for variable, value in variables.items()
        if isinstance(value, Path) and value.parent.name.startswith("cell-") and value.stem == variable
    }
    paths = {"__file__": str(Path.cwd() / name), **cells}
    return "; ".join(f"{variable} = {path!r}" for variable, path in paths.items())


def _store(name: str, cell: str, variables: Mapping[str, Any]) -> Path:
    """In the cache, where no file of the user's is at risk. Line 1 stands for the magic's own line."""
    is_description = name.endswith(".py") and "TARGET" in cell
    text = f"{_surroundings(name, variables) if is_description else ''}\n{cell}"
    path = cache_folder() / f"cell-{content_key(text)}" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _run(words: list[str]) -> None:
    if not words or words[0] not in _PLOTTED or any(re.match("--(plot|json|help)|-h", w) for w in words):
        dispatch(words)
        return
    from ..analysis.plots.common import HTML_HEAD

    with TemporaryDirectory() as folder:
        dispatch([*words, "--plot", plot := str(Path(folder, "plot.html"))])
        display(HTML(Path(plot).read_text("utf-8").removeprefix(HTML_HEAD)))


def _run_cell(words: list[str], cell: str, variables: dict[str, Any]) -> None:
    """The first source file that is named stands for the cell."""
    at = next((at for at, word in enumerate(words[:2]) if PurePath(word).suffix in SOURCE_SUFFIXES), None)
    if at is None:
        raise click.UsageError(f"give the cell a file name, which tells its language: {_USAGE}")
    variable = words[at].rpartition(".")[0]
    if not variable.isidentifier() or keyword.iskeyword(variable):
        raise click.UsageError(f"{words[at]} also names a variable, so choose a name such as my_code.c")
    if at == 0 and words[1:]:
        raise click.UsageError(f"options need a command, such as tvla or verify, before the name: {_USAGE}")
    variables[variable] = path = _store(words[at], cell, variables)
    if at:
        _run([words[0], str(path), *words[2:]])


def register(shell: Any) -> None:
    def masklab(line: str, cell: str | None = None) -> None:
        """Run a masklab command, and show its plot.

        `%%masklab verify my_and.c --shares 2` runs it on the cell, and sets `my_and` to the file's path.
        """
        try:
            if cell is None:
                _run(_words(line))
            else:
                _run_cell(_words(line), cell, shell.user_ns)
        except (click.ClickException, MasklabError, OSError) as error:
            message = f"{describe(error)}\n{getattr(error, 'details', '')}".rstrip()
            raise UsageError(re.sub(r"[^\s'\"]*cell-[0-9a-f]{32}[/\\]", "", message)) from None

    shell.register_magic_function(masklab, "line_cell")
