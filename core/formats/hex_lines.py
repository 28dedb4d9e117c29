"""Text that gives the data of one trace on each line: bytes in hex or decimal, or one number."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.line_index import Line, Lines
from ..parsing import is_python_bytes, parse_hex

HEAD_LINES = 2000
_BREAKS = re.compile(r"""[\s,;:|\-"'\[\](){}]+""")
_WHOLE = re.compile(r"([0-9]{1,10})(\.0*)?|[0-9](\.[0-9]+)?e\+0?[0-9]")
_CLASSES = {"fixed": 0, "random": 1, "false": 0, "true": 1}


def _words(text: str) -> list[str]:
    # A minus sign must not pass for a dash between bytes, so it becomes a character that is refused later.
    text = re.sub(r"(?<![0-9a-f])-", "\N{MINUS SIGN}", text.lower().partition("#")[0])
    return [word for word in _BREAKS.split(text) if word]


def _from_decimal(text: str, what: str) -> list[int]:
    words = _words(text)
    for word in words:
        if not _WHOLE.fullmatch(word) or not float(word).is_integer():
            raise MasklabError(f"{what} holds {word[:40]!r}, which is no whole decimal number")
    return [int(float(word)) for word in words]


def _from_number(text: str, what: str) -> list[int]:
    word = "".join(_words(text))
    return [_CLASSES[word]] if word in _CLASSES else _from_decimal(text, what)


def _from_hex(text: str, what: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        words = _words(text)
        return parse_hex(" ".join(word.zfill(2) if len(words) > 1 else word for word in words), what)


def _choose_printed(head: list[Line]) -> Callable[[str, str], Sequence[int]]:
    """One list of hex may happen to lack letters, so all lines are read alike."""
    words = {word for _, text in head for word in _words(text)}
    are_lists = all(text.lstrip().startswith("[") for _, text in head)
    if are_lists and any(re.fullmatch("0[0-9]|[0-9a-f]?[a-f][0-9a-f]?", word) for word in words):
        return _from_hex
    if are_lists and all(_WHOLE.fullmatch(word) for word in words):
        return _from_decimal
    return parse_hex


def _choose_base(head: list[Line], name: str) -> Callable[[str, str], Sequence[int]]:
    """Hex, unless the bytes are written apart and some can only be decimal."""
    if all(
        is_python_bytes(text) and (text.count("[") == text.count("]") == 1 or "b" in text[:3])
        for _, text in head
    ):
        return _choose_printed(head)
    lines = [_words(text) for _, text in head]
    words = {word for line in lines for word in line}
    if max(map(len, lines)) == 1 and all(len(word) > 3 and word.isalnum() for word in words):
        return _from_hex
    if not all(_WHOLE.fullmatch(word) for word in words) or any(re.fullmatch("0[0-9]+", w) for w in words):
        return _from_hex
    if any(len(word) == 3 or not word.isalnum() for word in words) or all(len(word) == 1 for word in words):
        return _from_decimal
    if any(len(word) > 3 for word in words):
        return _from_hex
    raise MasklabError(f"{name} may be hex or decimal; write hex with 0x, or with no spaces between bytes")


class ByteLines:
    """A table with one row for each line of text. `select` takes the text of interest from a line."""

    def __init__(
        self, lines: Lines, head: list[Line], column: str, select: Callable[[str], str] = str.strip
    ) -> None:
        self._lines, self._select = lines, select
        head = [(number, select(text)) for number, text in head]
        single = column in ("groups", "lengths")
        single |= column == "labels" and all(re.fullmatch(r"0|[1-9][0-9]{0,2}", text) for _, text in head)
        self._parse = _from_number if single else _choose_base(head, lines.name)
        self._width = len(self._parse(head[0][1], f"line {head[0][0]:,} of {lines.name}"))
        self.dtype = np.dtype(np.uint8 if self._parse in (_from_hex, parse_hex) else np.int64)

    @property
    def shape(self) -> tuple[int, int]:
        return self._lines.count, self._width

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self._lines.count)
        values: list[int] = []
        for block in self._lines.between(start, stop):
            for number, text in block:
                row = self._parse(self._select(text), what := f"line {number:,} of {self._lines.name}")
                if len(row) != self._width:
                    raise MasklabError(f"{what} has {len(row)} values, but the first has {self._width}")
                values += row
        return np.array(values, self.dtype).reshape(max(stop - start, 0), self._width)


def _is_title(text: str) -> bool:
    """Whether a line holds words, as opposed to data with a slip in it."""
    if is_python_bytes(text):
        return False
    words = [word for word in _words(text) if word not in _CLASSES]
    wordy = [w for w in words if re.match(r"[^\W\d]", w) and len(re.findall(r"[^0-9a-f]", w)) * 8 > len(w)]
    return 3 * len(wordy) >= len(words) > 0 or words == ["ad"]


def read_byte_lines(path: Path, column: str) -> ByteLines:
    lines = Lines(path)
    head = lines.head(HEAD_LINES)
    titles = next((index for index, (_, text) in enumerate(head) if not _is_title(text)), None)
    if titles is None:
        raise MasklabError(f"{path} is neither a file of arrays that masklab knows, nor lines of hex")
    table = ByteLines(lines, head[titles:], column)
    lines.index(head[titles][0])
    return table
