"""Generated ciphers as `.S`, `.c` and `.h` files. Firmware is built from the very same files."""

import json
import logging
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from ..core import ciphers
from ..core.activity import activity
from ..core.isa.registry import PROCESSORS
from .cache import cache_folder, content_key
from .catalogue import Entry

_log = logging.getLogger(__name__)

PACKAGE = Path(__file__).resolve().parent
_TEMPLATES = PACKAGE / "src"


@dataclass(frozen=True)
class Generated:
    """The source files of a generated cipher or circuit.

    Attributes:
        name: The prefix of its functions and files.
        files: Each file's text, by name.
        blocks: How many blocks one call processes.
        random_words: The random words that the key schedule takes, and those that one call takes.
    """

    name: str
    files: Mapping[str, str]
    blocks: int
    random_words: tuple[int, int]

    def adopt(self, template: str) -> str:
        """A C file of the package's, with this cipher's names in place of `cipher_` and `CIPHER_`."""
        return _rename((_TEMPLATES / template).read_text("utf-8"), self.name)


def _rename(text: str, name: str) -> str:
    text = re.sub(r"\bcipher_", f"{name}_", text.replace("CIPHER_FILE", name))
    return re.sub(r"\bCIPHER_", f"{name.upper()}_", text)


def render(template: str, name: str, **values: object) -> str:
    """Fill in a template from src/export, and give it the cipher's names."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES / "export"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return _rename(templates.get_template(template).render(values), name)


def generator_files() -> list[Path]:
    """Everything that generating a cipher reads. A change to any of it makes the cached code stale."""
    root = PACKAGE.parent
    files = [Path(__file__), *(root / "core").glob("*.py"), *(_TEMPLATES / "export").iterdir()]
    files += (path for path in (root / "masking").glob("_backend.*") if path.suffix != ".pyi")
    for folder in ("masking", "core/isa", "core/leakage", "core/ciphers", "firmware/catalogue"):
        files += (root / folder).rglob("*.py")
    checkers = root / "masking" / "proof", root / "masking" / "repair"
    return sorted(path for path in files if not any(map(path.is_relative_to, checkers)))


@cache
def _generator_key() -> str:
    return content_key(*(path.read_bytes() for path in generator_files()))


def generate(entry: Entry, optimize: str, settings: Mapping[str, str], cpu: str) -> Generated:
    """The source files of a catalogue entry. The scheduler's search takes seconds, so they are cached."""
    key = content_key(
        _generator_key(),
        entry.cipher,
        entry.variant,
        optimize,
        PROCESSORS[cpu].title,
        json.dumps(settings, sort_keys=True),
    )
    path = cache_folder() / f"{key}.json"
    try:
        cached = Generated(**json.loads(path.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        pass  # missing or damaged
    else:
        _log.debug("The code of %s %s is in the cache, as %s", entry.cipher, entry.variant, path)
        return cached
    with activity(f"Generating {entry.cipher} {entry.variant}"):
        generated = _generate(entry, optimize, settings, cpu)
    # Written under another name first, so that a parallel build never reads half a file.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        json.dump(asdict(generated), file)
    os.replace(file.name, path)
    return generated


def _generate(entry: Entry, optimize: str, settings: Mapping[str, str], cpu: str) -> Generated:
    from ..masking.compiler import compile_cipher
    from ..masking.variants import VARIANTS

    name = entry.identifier
    reference = ciphers.get(entry.cipher)
    variant = VARIANTS[entry.variant]
    aead = isinstance(reference, ciphers.Aead)
    assembly, program = compile_cipher(
        entry.cipher, entry.variant, looped=optimize == "size", settings=settings, prefix=name, cpu=cpu
    )
    key_random_words = assembly.random_words["expand_key"]
    drawn = [words for routine, words in assembly.random_words.items() if routine != "expand_key"]
    per_call = sum(drawn) + program.mode_random_words if aead else max(drawn)
    header = render(
        "header.h.j2",
        name,
        cipher=entry.cipher,
        variant=entry.variant,
        masked=variant.masked,
        model=variant.hardened_for,
        table=settings.get("key-schedule") == "table",
        processor=PROCESSORS[cpu].title,
        aead=aead,
        padding=program.padding,
        levelled=settings.get("protection") == "levelled",
        linear=assembly.linear_schedule,
        blocks=assembly.blocks,
        block_bytes=reference.block_bytes,
        key_bytes=reference.key_bytes,
        key_words=program.key_words,
        key_random_words=key_random_words,
        random_words=per_call,
    )
    code = "\n".join(
        _rename((_TEMPLATES / "export" / part).read_text("utf-8"), name) for part in program.templates
    )
    files = {f"{name}.h": header, f"{name}.c": code, f"{name}_asm.S": assembly.text}
    return Generated(name, files, assembly.blocks, (key_random_words, per_call))
