"""Who a student is, and telling that two spellings or two lists mean the same one."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core import MasklabError

MOST_STUDENTS = 2000
MOST_CHARACTERS = 100
#: File systems allow 255 bytes in a name, and a suffix may follow.
_MOST_FOLDER_BYTES = 240
#: Windows keeps these names for devices.
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
#: Letters that Unicode does not take apart, and what people type for them.
_PLAIN = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})  # noqa: RUF001
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@dataclass(frozen=True)
class Student:
    """`ids` are user names, addresses and numbers. A platform's own has its name in front: `canvas:5100`.

    Namesakes have an ID in brackets after their `name`.
    """

    name: str
    ids: tuple[str, ...] = ()

    @property
    def bare_name(self) -> str:
        return re.sub(r" \([^()]*\)$", "", self.name) if self.ids else self.name


def words(name: str) -> list[str]:
    text = unicodedata.normalize("NFKC", name)
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()


def identity(name: str) -> str:
    """What is left of a name without case, spaces and punctuation."""
    return "".join(words(name)).casefold()


def folder_name(name: str) -> str:
    """One that every system takes, and that has the name's identity."""
    folder = "-".join(words(name))
    return f"{folder}_" if _RESERVED.fullmatch(folder) else folder


def id_key(text: str) -> str:
    """A spreadsheet drops the zeros in front of a number."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFKC", text).casefold())


def _spellings(name: str) -> set[str]:
    """With the family name first or last, and with accents kept, dropped or spelt out."""
    parts = [part.lower() for part in words(name)]
    found = set()
    for turn in range(len(parts)):
        text = "".join(parts[turn:] + parts[:turn])
        found.add(text.casefold())
        if all(c.isascii() or "LATIN" in unicodedata.name(c, "") for c in text):
            plain = text.casefold().translate(_PLAIN)
            for form in (text, plain, plain.translate(_UMLAUTS)):
                found.add(unicodedata.normalize("NFKD", form).encode("ascii", "ignore").decode())
    return found - {""}


class Directory:
    """Finds students by a name or an ID."""

    def __init__(self, students: Iterable[Student]) -> None:
        self.students = list(students)
        self._exact, self._loose, self._ids = (defaultdict[str, set[Student]](set) for _ in range(3))
        for student in self.students:
            for name in (student.name, student.bare_name):
                self._exact[identity(name)].add(student)
            for spelling in _spellings(student.bare_name):
                self._loose[spelling].add(student)
            for one in student.ids:
                self._ids[id_key(one)].add(student)
                if "@" in one:
                    self._loose[identity(one.partition("@")[0])].add(student)
                if ":" not in one:
                    self._exact[identity(one)].add(student)

    def with_id(self, text: str) -> set[Student]:
        return set(self._ids.get(id_key(text), ()))

    def called_in_any_order(self, name: str) -> set[Student]:
        return self.called(name) | self._loose.get(identity(name), set())

    def called(self, name: str) -> set[Student]:
        """Those with just this name or ID or, if there are none, with another spelling of it."""
        key = identity(name)
        return set(self._exact.get(key) or self.with_id(key) or self._loose.get(key, set()))


def pair_up(students: Sequence[Student], others: Sequence[Student]) -> dict[Student, Student]:
    """For each of `students` who is also among `others`, their entry there. An ID goes before a name."""
    pairs: dict[Student, Student] = {}
    for by_id in (True, False):
        taken = set(pairs.values())
        rest, claims = Directory(other for other in others if other not in taken), {}
        for student in (student for student in students if student not in pairs):
            if by_id:
                found = set[Student]().union(*map(rest.with_id, student.ids))
            else:
                found = rest.called(student.name) or rest.called(student.bare_name)
                found = found or set[Student]().union(*(rest.called(i) for i in student.ids if ":" not in i))
                found = {other for other in found if not differ(student.ids, other.ids)}
            if len(found) == 1:
                claims[student] = found.pop()
        wanted = Counter(claims.values())
        pairs |= {student: other for student, other in claims.items() if wanted[other] == 1}
    return pairs


def differ(ids: Iterable[str], others: Iterable[str]) -> bool:
    """Whether Canvas knows them as two people. Moodle's numbers change from one assignment to the next."""
    first, second = ({one for one in group if one.startswith("canvas:")} for group in (ids, others))
    return bool(first and second and first != second)


def check_names(names: Sequence[tuple[int, str]], path: Path) -> None:
    """Each name comes with the number of its line."""
    if not 0 < len(names) <= MOST_STUDENTS:
        raise MasklabError(f"{path} must name from 1 to {MOST_STUDENTS:,} students, not {len(names):,}")
    seen: dict[str, int] = {}
    for number, name in names:
        if (
            not identity(name)
            or len(name) > MOST_CHARACTERS
            or len(folder_name(name).encode()) > _MOST_FOLDER_BYTES
        ):
            raise MasklabError(
                f"line {number} of {path} is no name: it needs a letter or a digit, "
                f"and at most {MOST_CHARACTERS} characters"
            )
        if (first := seen.setdefault(identity(name), number)) != number:
            raise MasklabError(f"lines {first} and {number} of {path} both name {name}; tell them apart")
