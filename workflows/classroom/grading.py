"""From the hand-ins to a grade for each student."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core import MasklabError
from ...core.traces.source import Progress
from ...notebooks import EXERCISES, Mark
from . import written_key
from .copied_work import remarks_on_copies
from .hand_ins import HandIn, collect
from .run_notebook import exercises_of, labs_in, mark_notebook, read_cells
from .students import Student, pair_up


@dataclass
class Grade:
    """One student's result, or that of a hand-in which matches nobody.

    `key` is `right`, `wrong`, `unreadable` or `missing`, or None if keys are not graded. `score` is from
    0 to 1, or None if there is nothing to go by. `reasons` are for the student, and `notes` for the teacher.
    """

    student: str
    on_roster: bool = True
    key: str | None = None
    right_bytes: int | None = None
    marks: list[Mark] = field(default_factory=list)
    score: float | None = None
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Homework:
    """What is graded. Notebooks run only if `seconds` is given. `labs` are by default the usual ones."""

    students: Sequence[Student] = ()
    keys: Mapping[Student, bytes] = field(default_factory=dict)
    seconds: int | None = None
    labs: Collection[int] = ()


def _written(grade: Grade, hand_in: HandIn, right: bytes) -> frozenset[bytes]:
    """What the student's one key may mean. If there is none, or it is unclear which, a note says so."""
    found: dict[written_key.Candidate, str] = {}
    faults = []
    for name, path in hand_in.with_suffix(*written_key.SUFFIXES).items():
        if name.name == "meta.json":  # of the trace set, which came back with the answer
            continue
        try:
            values = written_key.candidates_in(path, len(right))
            found |= {
                one: name.name for one in values if right in one.meanings or not one.is_called_otherwise
            }
            faults.append(f"{name.name} holds no key of {len(right)} bytes")
        except MasklabError as error:
            faults.append(str(error))
    if not found:
        others = [name.name for name in hand_in.files if name.suffix.lower() != ".ipynb"]
        grade.notes += faults or [f"{name} is neither a text file nor a notebook" for name in others[:1]]
        return frozenset()
    if common := frozenset.intersection(*(one.meanings for one in found)):
        return common
    files = list(dict.fromkeys(found.values()))
    note = f"{' and '.join(files)} hold{'s' * (len(files) == 1)} several keys"
    grade.notes.append(note + ", and one is right" * any(right in one.meanings for one in found))
    return frozenset()


def _grade_key(grade: Grade, hand_in: HandIn, right: bytes, keys: Mapping[Student, bytes]) -> None:
    if not (meanings := _written(grade, hand_in, right)):
        # A file that we cannot read may well hold the key, so a person has to look.
        grade.key = "unreadable" if len(hand_in.files) > len(hand_in.with_suffix(".ipynb")) else "missing"
        grade.reasons += ["No key could be read."] if hand_in.files else []
        return
    grade.right_bytes = max(sum(a == b for a, b in zip(key, right, strict=False)) for key in meanings)
    grade.key = "right" if right in meanings else "wrong"
    if grade.key == "wrong":
        grade.reasons.append(f"The key is wrong: {grade.right_bytes} of its {len(right)} bytes are right.")
        grade.notes += [f"it is the key of {other.name}" for other, key in keys.items() if key in meanings]


def _grade_notebooks(grade: Grade, hand_in: HandIn, shared: HandIn, seconds: int | None) -> None:
    """Where two notebooks answer one exercise, the better answer counts."""
    marks: dict[str, Mark] = {}
    for name in hand_in.with_suffix(".ipynb"):
        try:
            if seconds is None:
                raise MasklabError(f"{name.name} was not run; see --run-notebooks")
            beside = {name.parent / file: path for file, path in shared.files.items()} | hand_in.files
            found = mark_notebook(name, beside, seconds)
        except MasklabError as error:
            grade.notes.append(str(error))
            continue
        if any(mark.exercise in marks for mark in found):
            grade.notes.append(f"{name.name} repeats a lab, and the better answer to each exercise counts")
        marks |= {mark.exercise: mark for mark in found if not marks.get(mark.exercise)}
    grade.marks = list(marks.values())


def _usual_labs(hand_ins: Collection[HandIn]) -> list[int]:
    """Those that at least half of the students with any lab handed in."""
    counts, students = Counter[int](), 0
    for hand_in in hand_ins:
        labs: set[int] = set()
        for path in hand_in.with_suffix(".ipynb").values():
            with suppress(MasklabError):
                labs |= labs_in(read_cells(path))
        counts.update(labs)
        students += bool(labs)
    return sorted(lab for lab, count in counts.items() if 2 * count >= students)


def _score(grade: Grade, labs: Collection[int], handed_in: bool) -> None:
    """The key and the exercises weigh the same."""
    parts = [] if grade.key is None else [float(grade.key == "right")]
    marks = {mark.exercise: mark for mark in grade.marks}
    if wanted := [exercise.number for exercise in exercises_of(labs)]:
        parts.append(sum(bool(marks.get(number)) for number in wanted) / len(wanted))
    grade.reasons += [f"Exercise {mark.exercise}: {mark.comment}" for mark in grade.marks if not mark]
    done = {EXERCISES[number].lab for number in marks}
    grade.reasons += [
        f"No notebook of lab {lab} could be run." for lab in sorted({*labs} - done) if handed_in
    ]
    grade.notes += [f"lab {lab} is not in the score; see --lab" for lab in sorted(done - {*labs})]
    if parts and grade.key != "unreadable" and (grade.key in ("right", "wrong") or {*labs} & done):
        grade.score = sum(parts) / len(parts)


def grade_answers(
    answers: Path, homework: Homework, private: Sequence[Path], progress: Progress
) -> list[Grade]:
    """The students in order, and then the hand-ins that match none. `private` are the teacher's files."""
    students, keys = list(homework.students or homework.keys), homework.keys
    holders = pair_up(students, list(keys))
    if keys and not holders:
        raise MasklabError("no student of the roster has a key; is it this homework's roster?")
    # The roster and the keys may each know an ID that the other lacks.
    known = [Student(s.name, (*s.ids, *holders.get(s, s).ids, holders.get(s, s).name)) for s in students]
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        matched, strays = collect(answers, known, Path(scratch), private)
        if not any(hand_in.files for hand_in in (*matched.values(), *strays.values())):
            raise MasklabError(f"{answers} holds no answers")
        work = [(Grade(student.name), matched.get(student, HandIn())) for student in known]
        work += [(Grade(name, on_roster=False), hand_in) for name, hand_in in strays.items()]
        rights = {student.name: keys[holder] for student, holder in holders.items()}
        shared = HandIn()
        for hand_in in (hand_in for hand_in in strays.values() if not hand_in.with_suffix(".ipynb")):
            shared.add(hand_in.loose_files)
        labs = list(homework.labs) or _usual_labs(
            [hand_in for _, hand_in in work] if homework.seconds else []
        )
        copies = remarks_on_copies({grade.student: hand_in for grade, hand_in in work})
        for done, (grade, hand_in) in enumerate(work):
            progress(done, len(work))
            grade.notes += hand_in.notes + copies.get(grade.student, [])
            if grade.on_roster and grade.student in rights:
                _grade_key(grade, hand_in, rights[grade.student], keys)
            _grade_notebooks(grade, hand_in, shared, homework.seconds)
            _score(grade, labs, bool(hand_in.files))
            if keys and grade.on_roster and grade.student not in rights:
                grade.score = None
                grade.notes.append("has no key; see `masklab assign --add`")
    return [grade for grade, _ in work]
