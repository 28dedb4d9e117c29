"""Values as people type them: hex strings, counts, ranges and names."""

import ast
import difflib
import operator
import re
import unicodedata
import warnings
from collections.abc import Iterable
from decimal import Decimal

from .errors import MasklabError

MAX_COUNT = 10**10
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_GROUPED = re.compile(r"[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*", re.ASCII)
#: With any suffix of C's. A leading zero is refused, since it may mean octal, hex or a group of thousands.
_NUMBER = re.compile(r"([-+]?(?:0x[0-9a-f]{1,16}|0|[1-9][0-9]{0,19}))u?l{0,2}")
_COUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?(?:e\+?\d{1,3})?) ?([kmg]?)", re.ASCII)
_PRINTED = re.compile(r"""\[|b['"]|(CW)?bytearray\(|(np\.)?array\(""")
_CHIPWHISPERER_BYTES = re.compile(r"CWbytearray\(b'([0-9a-fA-F ]*)'\)")
_BYTES_LITERAL = re.compile(r"""bytearray\((b['"].*['"])\)|(b['"].*['"])""", re.S)
_LIST = re.compile(r"(?:(?:np\.)?array\(|bytearray\(|bytes\()?[\[{]([^\[\]{}]*)[\]}](?:,\s*dtype=[\w.]+)?\)?")


def _plain(text: str) -> str:
    """Undo what pasting adds: byte-order marks, odd spaces, full-width digits and capitals."""
    return unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\u200b", "").strip().lower()


def is_python_bytes(text: str) -> bool:
    """Whether it starts as bytes or a list do when Python prints them."""
    return bool(_PRINTED.match(text.strip()))


def _printed_bytes(text: str, what: str) -> bytes | None:
    """Bytes as Python, NumPy and ChipWhisperer print them, or None if the text is of no such kind."""
    text = text.strip().removesuffix(",")
    if match := _CHIPWHISPERER_BYTES.fullmatch(text):
        return parse_hex(match[1], what)
    if match := _BYTES_LITERAL.fullmatch(text):
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # about an unknown escape
            try:
                return bytes(ast.literal_eval(match[1] or match[2]))
            except (ValueError, SyntaxError, TypeError):
                raise MasklabError(f"{what} is not bytes as Python writes them") from None
    if not (match := _LIST.fullmatch(text)):
        return None
    words = re.sub(r"np\.u?int\d+|[(),'\"]", " ", match[1].lower()).split()
    if "'" in match[1] or not all(re.fullmatch(r"0|[1-9][0-9]{0,2}", word) for word in words):
        return parse_hex(" ".join(word.zfill(2) for word in words), what)
    if (largest := max(map(int, words), default=0)) > 255:
        raise MasklabError(f"{what} holds {largest}, which is no byte")
    return bytes(map(int, words))


def parse_hex(value: str | bytes | bytearray, what: str = "the value", length: int | None = None) -> bytes:
    """Read bytes written in hex, in either case, with any spaces, colons, commas or `0x`.

    What Python prints is read too. In its brackets, plain numbers are decimal.

    >>> parse_hex("0x2B 7e:15,0x6").hex()
    '2b7e1506'
    >>> parse_hex("[43, 126, 21]") == parse_hex("bytearray(b'+~\\\\x15')")
    True
    """
    if isinstance(value, str) and (printed := _printed_bytes(value, what)) is not None:
        data = printed
    elif isinstance(value, str):
        data = b"".join(_hex_group(group, what) for group in re.split(r"[\s:,_]+", _plain(value)) if group)
    elif isinstance(value, bytes | bytearray):
        data = bytes(value)
    else:
        raise MasklabError(f"{what} must be bytes or a hex string, not {type(value).__name__}")
    if length is not None and len(data) != length:
        raise MasklabError(
            f"{what} has the wrong length: it needs {length} bytes ({2 * length} hex digits), not {len(data)}"
        )
    return data


def _hex_group(group: str, what: str) -> bytes:
    digits = group.removeprefix("0x")
    if stray := re.search(r"[^0-9a-f]", digits or group):
        raise MasklabError(f"{what} is not hex: {stray.group()!r} is no hex digit")
    if len(digits) == 1 and digits != group:  # 0x6, as in a C array
        digits = "0" + digits
    if len(digits) % 2:
        raise MasklabError(f"{what} has an odd number of hex digits in {group[:70]!r}; write two per byte")
    return bytes.fromhex(digits)


def parse_numbers(text: str, what: str) -> list[int]:
    """Read whole numbers in decimal or with `0x`, apart by commas or spaces, in any brackets.

    >>> parse_numbers("[1, -2, 0x10]", "x")
    [1, -2, 16]
    """
    numbers = []
    for word in _plain(text).strip("[]{}()").replace(",", " ").replace("\u2212", "-").split():
        if not (match := _NUMBER.fullmatch(word)):
            raise MasklabError(f"{what} must be whole numbers, such as 1,2,0xff, but has {word[:70]!r}")
        numbers.append(int(match[1], 0))
    return numbers


def parse_count(value: str | int | float, what: str = "the trace count") -> int:
    """Read a positive whole number written as `100000`, `100_000`, `100,000`, `1e5` or `100k`.

    >>> parse_count("1.5M")
    1500000
    """
    text = _plain(str(value)).replace("_", "")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped.group(1), "")
    if re.fullmatch(r"\d{1,3}\.\d{3}", text):
        raise MasklabError(f"{what} {value!r} is ambiguous; write it without the point")
    match = _COUNT.fullmatch(text)
    number = Decimal(match.group(1)) * _SUFFIXES[match.group(2)] if match else Decimal(0)
    if number < 1 or number != number.to_integral_value():
        raise MasklabError(f"{what} must be a positive whole number like 100000, 1e5 or 100k, not {value!r}")
    if number > MAX_COUNT:
        raise MasklabError(f"{what} {value!r} is past the limit of {MAX_COUNT:,}")
    return int(number)


def parse_samples(value: str | slice | None, available: int) -> range:
    """Read a range of samples `A:B`, from 0 and without B, where either end may be left out."""
    if value is None:
        return range(available)
    if isinstance(value, slice):
        if value.step not in (None, 1):
            raise MasklabError("a range of samples cannot have a step")
        value = ":".join("" if end is None else str(end) for end in (value.start, value.stop))
    match = re.fullmatch(r"(\d{0,12}) *: *(\d{0,12})", _plain(value).replace("_", ""), re.ASCII)
    if not match:
        raise MasklabError(f"a range of samples is written A:B, such as 100:2000, not {value!r}")
    start, stop = int(match.group(1) or 0), int(match.group(2) or available)
    if not start < stop <= available:
        raise MasklabError(f"samples {value} is empty or outside the traces, which hold 0:{available}")
    return range(start, stop)


def whole_number(value: int, what: str, lowest: int, highest: int) -> int:
    """Return `value` as an int, or say which range it must lie in."""
    try:
        number = operator.index(value)
    except TypeError:
        raise MasklabError(f"{what} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        raise MasklabError(f"{what} must be from {lowest:,} to {highest:,}, not {number:,}")
    return number


def _fold(name: str) -> str:
    return re.sub(r"[-_ ]", "", _plain(name))


def find_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` spells, ignoring case and hyphens: `GIFT-128` is `gift128`."""
    return next((candidate for candidate in known if _fold(candidate) == _fold(name)), None)


def choose(name: str, known: Iterable[str], what: str) -> str:
    """Like `find_name`, but an unknown name is an error that lists the choices."""
    names = list(known)
    if not isinstance(name, str):
        raise MasklabError(
            f"the {what} must be a name, not {type(name).__name__}; choose from {', '.join(names)}"
        )
    found = find_name(name, names)
    if found is None:
        completions = [known_name for known_name in names if name and known_name.startswith(name.lower())]
        close = completions or difflib.get_close_matches(name.lower(), names, n=1)
        hint = f" (did you mean {' or '.join(close)}?)" if close else ""
        raise MasklabError(f"unknown {what} {name!r}{hint}; choose from {', '.join(names)}")
    return found
