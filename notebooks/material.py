"""Where the notebooks and their sample code are."""

from pathlib import Path

from ..core import MasklabError

FOLDER = Path(__file__).resolve().parent


def lab_number(lab: Path) -> int:
    return int(lab.name.partition("-")[0])


def labs() -> list[Path]:
    """The sources, each of which holds the exercises and their solutions."""
    return sorted((FOLDER / "labs").glob("*.ipynb"), key=lab_number)


def assessments() -> list[Path]:
    return sorted(FOLDER.glob("*.ipynb"))


def sample(name: str) -> Path:
    """The path of a piece of code that a lab examines.

    Args:
        name: The file's name, with its suffix.

    Raises:
        MasklabError: If there is no such sample. The message lists them.

    >>> sample("early_exit.c").is_file()
    True
    """
    known = {path.name: path for path in sorted((FOLDER / "samples").glob("*.[cS]"))}
    if name not in known:
        raise MasklabError(f"there is no sample {name!r}; choose from {', '.join(known)}")
    return known[name]
