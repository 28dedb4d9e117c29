"""Finding a key in a student's text, however it is written."""

import ast
import html
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...core.fileio.text import read_text

#: Learning platforms save what is typed into their forms as HTML.
SUFFIXES = (".txt", ".md", ".hex", ".key", ".json", ".html", ".htm", "")
_MOST_BYTES = 64 << 10
#: The words before a value that say that it is not the key.
_SOMETHING_ELSE = re.compile(
    r"(?:(?:plain|cipher) ?text|input|output|nonce|hash|round[ _-]key|encrypt\w*|\b[pc]t)s?"
    r"(?:\W{1,3}(?:is|was|of))?[\W_]{0,30}$",
    re.IGNORECASE,
)
#: What stands between the bytes of a key: `byte 3:` or `k[3] =` before each, or a float's point after it.
_ORNAMENT = re.compile(r"^[\w \[]{0,16}?\b\d{1,2}\]? ?[:=] |(?<=\d)\.0?(?=[\s,\]])", re.MULTILINE)
_BYTES = re.compile(r"""\bb(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")""")
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.u?int\d+\((\w+)\)")
_BETWEEN = r"""[\s,:;'"|_-]{1,40}"""

#: Where a value begins in the text, and one reading of it.
Spelling = tuple[int, bytes]


@dataclass(frozen=True)
class Candidate:
    """A value as long as a key. It has two `meanings` if its digits may be decimal or hex."""

    meanings: frozenset[bytes]
    is_called_otherwise: bool


def _runs(text: str, token: str) -> Iterator[tuple[int, list[str]]]:
    """Each run of tokens, and its parts with one separator, which leave out a number that follows a key."""
    token = rf"(?<![0-9a-z]){token}(?![0-9a-z])"
    for pattern in (rf"{token}(?:{_BETWEEN}{token})*", rf"{token}({_BETWEEN}){token}(?:\1{token})*"):
        for run in re.finditer(pattern, text, re.IGNORECASE):
            yield run.start(), re.findall(token, run[0], re.IGNORECASE)


def _spellings(text: str, length: int) -> Iterator[Spelling]:
    digits = 2 * length
    for start, tokens in _runs(text, rf"(?:0x)?(?:[0-9a-f]{{2}}){{1,{length - 1}}}"):
        if len(joined := "".join(token.lower().removeprefix("0x") for token in tokens)) == digits:
            yield start, bytes.fromhex(joined)
    for token, base in (("(?:0x)?[0-9a-f]{1,2}", 16), ("[0-9]{1,3}", 10)):
        for start, tokens in _runs(text, token):
            if len(tokens) == length and max(values := [int(one, base) for one in tokens]) < 256:
                yield start, bytes(values)
    # Python's hex() drops the zeros in front.
    whole = rf"0x[0-9a-f]{{{digits - 4},{digits}}}|[0-9a-f]{{{digits}}}"
    for number, base in ((whole, 16), (rf"[0-9]{{{digits + 1},{3 * length}}}", 10)):
        for found in re.finditer(rf"(?<![0-9a-z])(?:{number})(?![0-9a-z])", text, re.IGNORECASE):
            with suppress(OverflowError):
                yield found.start(), int(found[0], base).to_bytes(length, "big")
    for found in re.finditer(rf"(?:\\x[0-9a-f]{{2}}){{{length},}}", text, re.IGNORECASE):
        if len(found[0]) == 4 * length:
            yield found.start(), bytes.fromhex(found[0].replace("\\x", ""))
    for found in _BYTES.finditer(text):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if len(value := ast.literal_eval(found[0])) == length:
                yield found.start(), value


def candidates_in(path: Path, length: int) -> list[Candidate]:
    """Each value of `length` bytes in the file."""
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() in (".html", ".htm"):
        text = re.sub(r"</?(?:p|br|div|li|t[dr]|h\d)\b[^<>]*>", "\n", text, flags=re.IGNORECASE)
        text = html.unescape(re.sub(r"<[^<>]*>", "", text))
    text = _NUMPY_SCALAR.sub(r"\1", text)
    places: dict[int, set[bytes]] = {}
    for start, value in _spellings(_ORNAMENT.sub(lambda found: " " * len(found[0]), text), length):
        places.setdefault(start, set()).add(value)
    return [
        Candidate(frozenset(values), bool(_SOMETHING_ELSE.search(text, max(start - 60, 0), start)))
        for start, values in places.items()
    ]
