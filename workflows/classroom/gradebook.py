"""Writing grades into the roster that they came from, so that the platform takes the file back."""

import re
from collections.abc import Iterable

from ...core import MasklabError
from .grading import Grade
from .roster import Roster, chosen_column, listed
from .sheet import Row
from .students import identity

#: Where neither the roster nor the teacher says, grades are percentages.
DEFAULT_POINTS = 100.0
_NUMBER = r"\d+(?:[.,]\d+)?"
_BLACKBOARD = re.compile(rf".*\[[^\[\]:]*: ({_NUMBER})[^\[\]]*\] ?\|\d+")
_CANVAS = re.compile(r".* \(\d+\)")
_GRADE = ("grade", "points", "score", "mark", "bewertung", "punkte", "calificación")
_WHERE_NOTE_IS_GRADE = ("vorname", "nachname", "prénom", "nomcomplet")
_MAXIMUM = ("maximumgrade", "bestwertung", "notemaximale", "calificaciónmáxima")
_FEEDBACK = ("feedbackcomments", "feedbacktolearner", "feedbackalskommentar", "feedback")


class Gradebook:
    """A roster's column of grades. It is chosen before any grading, so that a mistake costs no time."""

    def __init__(self, roster: Roster, column: str | None, points: float | None) -> None:
        self._roster, self._titles = roster, roster.titles
        self._width = max(len(row.cells) for row in roster.sheet.rows)
        if self._width == 1:
            roster.sheet.delimiter = ","
        self._is_export = bool(roster.canvas_points or self._find(_MAXIMUM) is not None)
        self._is_export |= any(map(_BLACKBOARD.fullmatch, self._titles))
        self._column = (
            self._choose() if column is None else chosen_column(self._titles, column, "--grade-column")
        )
        stated = self._stated_points()
        self._comma = "," in stated or roster.sheet.delimiter == ";"
        self.points = points or float(stated.replace(",", ".") or 0)
        if not self.points and self._is_export:
            raise MasklabError(f"{roster.sheet.path} does not say how many points there are; give --points")
        self.points = self.points or DEFAULT_POINTS
        self._feedback = self._find(_FEEDBACK)
        if self._feedback is None and not self._is_export:
            self._feedback = self._append("Feedback")

    def _find(self, headings: Iterable[str]) -> int | None:
        return next((at for at, title in enumerate(self._titles) if identity(title) in headings), None)

    def _append(self, title: str) -> int:
        if self._roster.heading is None:
            self._roster.heading = Row(0, ["Student"])
            self._roster.sheet.all_rows.insert(0, self._roster.heading)
        self._roster.heading[self._width] = title
        self._width += 1
        return self._width - 1

    def _choose(self) -> int:
        """The only column for grades, as long as it is empty. Otherwise other grades might be lost."""
        titles, path = self._titles, self._roster.sheet.path
        found = [
            at
            for at, title in enumerate(titles)
            if identity(title) in _GRADE
            or (title == "Note" and self._find(_WHERE_NOTE_IS_GRADE) is not None)
            or _BLACKBOARD.fullmatch(title)
            or (self._roster.canvas_points and _CANVAS.fullmatch(title))
        ]
        if not found and not self._is_export:
            return self._append("Grade")
        if len(found) != 1:
            raise MasklabError(
                f"{path} has {'several columns' if found else 'no column that masklab knows'} for grades: "
                f"{listed(titles, found or range(len(titles)))}; choose one with --grade-column"
            )
        if any(re.search(r"\d", row[found[0]]) for row in self._roster.rows.values()):
            raise MasklabError(
                f"the column {listed(titles, found)} of {path} already holds grades; "
                "to replace them, name it with --grade-column"
            )
        return found[0]

    def _stated_points(self) -> str:
        roster, maximum, text = self._roster, self._find(_MAXIMUM), ""
        if roster.canvas_points:
            text = roster.canvas_points[self._column]
        elif maximum is not None:
            text = next(iter(roster.rows.values()))[maximum]
        elif self._column < len(self._titles) and (
            found := _BLACKBOARD.fullmatch(self._titles[self._column])
        ):
            text = found[1]
        return text if re.fullmatch(_NUMBER, text) else ""

    def filled(self, grades: Iterable[Grade]) -> bytes:
        """The roster's file. The cell of a student without a score stays as it is."""
        rows = {student.name: row for student, row in self._roster.rows.items()}
        for grade in (grade for grade in grades if grade.on_roster):
            row = rows[grade.student]
            if grade.score is not None:
                text = f"{grade.score * self.points:.2f}".rstrip("0").rstrip(".")
                row[self._column] = text.replace(".", ",") if self._comma else text
            if self._feedback is not None and grade.reasons:
                row[self._feedback] = " | ".join(filter(None, (row[self._feedback], " ".join(grade.reasons))))
        for row in rows.values():
            if len(row.cells) < self._width:
                row[self._width - 1] = ""
        return self._roster.sheet.content()
