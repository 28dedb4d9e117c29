"""Generated ciphers as `.S`, `.c` and `.h` files. Firmware is built from the very same files."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from ..core import ciphers
from ..core.isa.registry import PROCESSORS
from .cache import cache_folder, content_key
from .catalogue import Entry

PACKAGE = Path(__file__).resolve().parent
_TEMPLATES = PACKAGE / "src"


@dataclass(frozen=True)
class Generated:
    """Source files by name. `random_words` are those of the key schedule and of one call."""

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
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES / "export"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return _rename(templates.get_template(template).render(values), name)


def generator_files() -> list[Path]:
    """Everything that generating a cipher reads: its modules, and the templates."""
    package = PACKAGE.parent
    folders = [package / "masking", package / "core/isa", package / "core/ciphers", PACKAGE / "catalogue"]
    modules = [path for folder in folders for path in folder.rglob("*.py") if path.parent.name != "proof"]
    return sorted(
        [*modules, *(package / "core").glob("*.py"), *(_TEMPLATES / "export").iterdir(), Path(__file__)]
    )


@cache
def _generator_key() -> str:
    return content_key(*(path.read_bytes() for path in generator_files()))


def generate(entry: Entry, optimize: str, settings: Mapping[str, str], cpu: str) -> Generated:
    """The search takes seconds, so its result is cached."""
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
        return Generated(**json.loads(path.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        generated = _generate(entry, optimize, settings, cpu)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        json.dump(asdict(generated), file)
    os.replace(file.name, path)
    return generated


def _generate(entry: Entry, optimize: str, settings: Mapping[str, str], cpu: str) -> Generated:
    from ..masking.compiler import MASKED_VARIANTS, compile_cipher

    name, reference = f"{entry.cipher}_{entry.variant}".replace("-", "_"), ciphers.get(entry.cipher)
    assembly = compile_cipher(entry.cipher, entry.variant, optimize == "size", settings, name, cpu)
    aead, taken = isinstance(reference, ciphers.Aead), assembly.random_words
    if aead:
        per_call = taken["same_tag"] + assembly.words.get("mask", 0)
    else:
        per_call = max(words for routine, words in taken.items() if routine != "expand_key")
    header = render(
        "header.h.j2",
        name,
        cipher=entry.cipher,
        variant=entry.variant,
        masked=entry.shares == 2,
        model=MASKED_VARIANTS.get(entry.variant),
        table=settings.get("key-schedule") == "table",
        processor=PROCESSORS[cpu].title,
        aead=aead,
        linear=assembly.linear_schedule,
        blocks=assembly.blocks,
        block_bytes=4 * assembly.words["input"],
        key_bytes=reference.key_bytes,
        key_words=assembly.words["keys"],
        key_random_words=taken["expand_key"],
        random_words=per_call,
    )
    parts = ["keys.c"]
    if aead:
        parts += ["cofb.c", "nist.c"]
    elif entry.shares == 2:  # unmasked, the assembly is the interface
        parts += ["block.c"]
    code = "\n".join(_rename((_TEMPLATES / "export" / part).read_text("utf-8"), name) for part in parts)
    files = {f"{name}.h": header, f"{name}.c": code, f"{name}_asm.S": assembly.text}
    return Generated(name, files, assembly.blocks, (taken["expand_key"], per_call))
