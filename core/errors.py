"""The one exception that masklab raises on purpose, and the cure for a missing extra."""


class MasklabError(Exception):
    """Bad input or a failure. The message names the cause and, where there is one, the cure.

    `details` holds supporting text of several lines, such as a compiler's output.

    A message names an argument as Python spells it, in backquotes with an equals sign: `shares=`,
    `window="all"` or `masks_off=True`. The command line shows the option in its place.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details
        if details and hasattr(self, "add_note"):
            self.add_note(details)


def install_extra(name: str) -> str:
    """How to get an optional dependency. masklab is on no package index, so pip needs its folder."""
    return f'run pip install ".[{name}]" in masklab\'s folder'
