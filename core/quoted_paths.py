"""Paths between quotes, as preprocessors and compilers write them: with escapes, and bytes in octal."""

import os
import re


def quoted(path: str) -> str:
    """A path as clang puts it in a line marker."""
    plain = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return re.sub(rb"[^ -~]", lambda found: b"\\%03o" % found[0][0], plain).decode()


def unquoted(text: str) -> str:
    """The path that stands between the quotes, with forward slashes."""
    plain = re.sub(rb"\\([0-3][0-7][0-7]|.)", lambda found: _unescaped(found[1]), os.fsencode(text))
    return os.fsdecode(plain).replace("\\", "/")


def _unescaped(escape: bytes) -> bytes:
    return bytes([int(escape, 8)]) if len(escape) > 1 else escape
