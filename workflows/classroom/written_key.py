"""Finding a key in a student's text, however it is written."""

import ast
import html
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...core import MasklabError
from ...core.fileio.text import read_text

#: Learning platforms save what is typed into their forms as HTML.
SUFFIXES = (".txt", ".md", ".hex", ".key", ".json", ".html", ".htm", "")
_MOST_BYTES = 64 << 10
#: What makes a key the answer, if it stands before it on its line.
_LABEL = re.compile(r"(?<!round[ _-])\b(?:key|found|answer)\b[^\n\d]{0,20}$", re.IGNORECASE)
_BYTES = re.compile(r"""\bb(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")""")
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.u?int\d+\((\w+)\)")
_BETWEEN = r"""[\s,:;'"|_-]{1,12}"""

#: Where a key begins in the text, and its readings. There are two if digits may be decimal or hex.
Spelling = tuple[int, bytes]


def _runs(text: str, token: str) -> Iterator[tuple[int, list[str]]]:
    """Each run of tokens, and its parts with one separator, which leave out a number that follows a key."""
    token = rf"(?<![0-9a-z]){token}(?![0-9a-z])"
    for pattern in (rf"{token}(?:{_BETWEEN}{token})*", rf"{token}({_BETWEEN}){token}(?:\1{token})*"):
        for run in re.finditer(pattern, text, re.IGNORECASE):
            yield run.start(), re.findall(token, run[0], re.IGNORECASE)


def _spellings(text: str, length: int) -> Iterator[Spelling]:
    digits = 2 * length
    for width in (width for width in (2, 4, 8, 16) if digits % width == 0):
        for start, tokens in _runs(text, rf"(?:0x|\\x)?[0-9a-f]{{{width}}}"):
            if len(tokens) * width == digits:
                yield start, bytes.fromhex("".join(token[-width:] for token in tokens))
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


def readings(text: str, length: int) -> list[set[bytes]]:
    """For each key in the text, what it may mean. Among several, only those that are called the key count."""
    text = _NUMPY_SCALAR.sub(r"\1", text)
    places: dict[int, set[bytes]] = {}
    for start, key in _spellings(text, length):
        places.setdefault(start, set()).add(key)
    labelled = [keys for start, keys in places.items() if _LABEL.search(text, max(start - 40, 0), start)]
    return labelled or list(places.values())


def read_key(path: Path, name: str, length: int) -> set[bytes]:
    """What the one key in the file may mean. `name` is for messages."""
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() in (".html", ".htm"):
        text = html.unescape(re.sub(r"<[^<>]*>", " ", text))
    if not (found := readings(text, length)):
        raise MasklabError(f"{name} holds no key of {length} bytes")
    if not (common := set.intersection(*found)):
        raise MasklabError(f"{name} holds several keys")
    return common
