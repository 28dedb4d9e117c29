"""What the students handed in, as a folder or a platform's ZIP file, and whose each file is."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from tempfile import mkdtemp

from ...core import MasklabError
from ...core.fileio.text import read_text
from .students import Directory, Student, differ, identity, words

MOST_UNPACKED_BYTES = 4 << 30
MOST_UNPACKED_FILES = 50_000
_UTF8_NAME = 0x800
_PLATFORMS = {
    "moodle": re.compile(r"(?P<name>.*)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    "blackboard": re.compile(r"(?P<name>.*)_attempt_(?P<attempt>\d{4}(?:-\d\d){5})_?(?P<file>.*)"),
    "canvas": re.compile(
        r"(?P<name>[^_]*)_(?P<late>LATE_|late_)?(?P<id>\d+)_(?:\d+_|(?=text\.html|link\.html))(?P<file>.+)"
    ),
}
#: Students put such words beside their name.
_FILLER = re.compile(r"(?:my|key|answers?|solutions?|homework|hw|lab|final|copy)\d*", re.IGNORECASE)


@dataclass
class HandIn:
    """`files` go by the names that their author gave, and `loose_files` by their place in the answers."""

    files: dict[PurePath, Path] = field(default_factory=dict)
    loose_files: list[tuple[PurePath, Path]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def with_suffix(self, *suffixes: str) -> dict[PurePath, Path]:
        return {name: path for name, path in self.files.items() if name.suffix.lower() in suffixes}

    def add(self, files: Iterable[tuple[PurePath, Path]]) -> None:
        for name, path in files:
            while name in self.files:
                name = "again" / name
            self.files[name] = path


@dataclass(frozen=True)
class _Entry:
    """A file or folder among the answers, and what its name says."""

    path: Path
    name: str
    file: str
    platform: str | None = None
    number: str | None = None
    attempt: str = ""
    late: bool = False


def _entry(path: Path) -> _Entry:
    for platform, pattern in _PLATFORMS.items():
        if found := pattern.fullmatch(path.name):
            parts = found.groupdict()
            file = path.name if parts["file"].startswith(".") else parts["file"] or path.name
            number = f"{platform}:{parts['id']}" if "id" in parts else None
            late = bool(parts.get("late"))
            return _Entry(path, parts["name"], file, platform, number, parts.get("attempt", ""), late)
    return _Entry(path, path.name if path.is_dir() else path.stem, path.name)


def _visible(folder: Path) -> list[Path]:
    """Without links, and what Jupyter, an archiver or a system added."""
    added = (".", "__MACOSX", "__pycache__", "desktop.ini", "Thumbs.db")
    return sorted(
        path for path in folder.iterdir() if not path.name.startswith(added) and not path.is_symlink()
    )


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


class _Unpacker:
    """Unpacks ZIP files into a scratch folder, up to one limit for all of them."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._bytes, self._files = scratch, 0, 0

    def __call__(self, path: Path) -> Path:
        folder = Path(mkdtemp(dir=self._scratch))
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                size, count = self._bytes + sum(m.file_size for m in members), self._files + len(members)
                if size > MOST_UNPACKED_BYTES or count > MOST_UNPACKED_FILES:
                    raise MasklabError(
                        f"{path.name} unpacks past the limit of {MOST_UNPACKED_BYTES >> 30} GB "
                        f"or {MOST_UNPACKED_FILES:,} files"
                    )
                self._bytes, self._files = size, count
                for member in members:
                    if not member.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so
                        with suppress(UnicodeError):
                            member.filename = member.filename.encode("cp437").decode()
                    archive.extract(member, folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
            raise MasklabError(f"{path.name} cannot be unpacked: {error}") from None
        return folder


def _walk(path: Path, name: PurePath) -> Iterator[tuple[PurePath, Path]]:
    if path.is_dir():
        for child in _visible(path):
            yield from _walk(child, name / child.name)
    elif path.is_file():
        yield name, path


def _blackboard_owners(entry: _Entry, directory: Directory) -> set[Student]:
    """The user name ends the file's prefix, and a receipt beside the file has the full name."""
    parts = entry.name.split("_")
    for at in range(1, len(parts)):
        if found := directory.with_id("_".join(parts[at:])) or directory.called("_".join(parts[at:])):
            return found
    with suppress(MasklabError, OSError):
        receipt = read_text(entry.path.with_name(f"{entry.name}_attempt_{entry.attempt}.txt"), 1 << 20)
        if named := re.match(r"Name: (.*) \(.*\)", receipt):
            return directory.called(named[1])
    return set()


def _owners(entry: _Entry, directory: Directory) -> set[Student]:
    """The students whose entry it may be."""
    if entry.platform == "blackboard":
        return _blackboard_owners(entry, directory)
    by_name = (directory.called_in_any_order if entry.number else directory.called)(entry.name)
    if entry.number:
        return directory.with_id(entry.number) or {s for s in by_name if not differ(s.ids, [entry.number])}
    parts = words(re.sub(r"(?i)\b(lab|hw|homework)[ -](\d)", r"\1\2", entry.name.replace("_", " ")))
    while len(parts) > 1 and not by_name:
        # A browser or a student numbers a second copy.
        is_last = _FILLER.fullmatch(parts[-1]) or re.fullmatch("[1-9]", parts[-1])
        if not (is_last or _FILLER.fullmatch(parts[0])):
            break
        del parts[-1 if is_last else 0]
        by_name = directory.called(" ".join(parts))
    return by_name


def _gather(entries: list[_Entry], unpack: _Unpacker, private: set[Path]) -> HandIn:
    hand_in, attempts = HandIn(), sorted({entry.attempt for entry in entries if entry.attempt})
    if len(attempts) > 1:
        hand_in.notes.append(f"the last of {len(attempts)} attempts counts")
    if any(entry.late for entry in entries):
        hand_in.notes.append("handed in late")
    for entry in (entry for entry in entries if entry.attempt in ("", *attempts[-1:])):
        for name, path in _walk(entry.path, PurePath("" if entry.path.is_dir() else entry.file)):
            if path.resolve() in private:
                continue
            if not entry.platform:
                hand_in.loose_files.append((path.relative_to(entry.path.parent), path))
            try:
                hand_in.add(_walk(unpack(path), name.parent) if _is_zip(path) else [(name, path)])
            except MasklabError as error:
                hand_in.notes.append(str(error))
    return hand_in


def _entries(answers: Path, directory: Directory, unpack: _Unpacker) -> list[_Entry]:
    """Those of the folder or ZIP file, or of the one within that only wraps them."""
    if not answers.is_dir() and not _is_zip(answers):
        raise MasklabError(f"{answers} is not a folder of answers, nor a ZIP file")
    entries = [_entry(path) for path in _visible(unpack(answers) if _is_zip(answers) else answers)]
    if len(entries) != 1 or (only := entries[0]).platform or _owners(only, directory):
        return entries
    if only.path.is_dir() or _is_zip(only.path):
        inner = _entries(only.path, directory, unpack)
        if only.name == answers.stem or any(entry.platform or _owners(entry, directory) for entry in inner):
            return inner
    return entries


def collect(
    answers: Path, students: Iterable[Student], scratch: Path, private: Iterable[Path] = ()
) -> tuple[dict[Student, HandIn], dict[str, HandIn]]:
    """Each student's hand-in, and by their names those that match nobody or several.

    ZIP files are unpacked into `scratch`. The teacher's `private` files are left out.
    """
    directory, unpack = Directory(students), _Unpacker(scratch)
    own = {path.resolve() for path in private}
    theirs: dict[Student, list[_Entry]] = {}
    strays: dict[str, list[_Entry]] = {}
    for entry in _entries(answers, directory, unpack):
        if len(owners := _owners(entry, directory)) == 1:
            theirs.setdefault(owners.pop(), []).append(entry)
        else:
            strays.setdefault(entry.number or identity(entry.name), []).append(entry)
    unmatched = {}
    for entries in strays.values():
        hand_in, first = _gather(entries, unpack, own), entries[0]
        if owners := _owners(first, directory):
            names = " or ".join(sorted(student.name for student in owners))
            hand_in.notes.insert(0, f"{first.path.name} may be from {names}; put an ID in its name")
        elif directory.students and hand_in.files:
            hand_in.notes.insert(0, "not on the roster")
        if hand_in.files or hand_in.notes:
            unmatched[f"{first.name} ({first.number})" if first.number else first.name] = hand_in
    return {student: _gather(entries, unpack, own) for student, entries in theirs.items()}, unmatched
