"""Small helpers for the text of results and messages."""


def printable(text: str) -> str:
    """The text with its control characters spelt out, since a file's name may hold escape sequences."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    """Such as "1 branch" or "2,000 branches"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "ch", "sh", "x")) else "s"
    return f"{count:,} {noun}{ending}"
