"""What a build says while it works and when it is misnamed, and what its cache depends on."""

import logging
import struct
import sys
from pathlib import Path

import pytest

from masklab import firmware
from masklab.core import MasklabError
from masklab.firmware import codegen
from masklab.firmware.catalogue import find_entry
from masklab.firmware.elf import Elf
from masklab.masking.backend import schedule
from masklab.masking.backend.schedule import SearchSize


def modules_that_run(work):
    """The files of masklab's functions that `work` calls."""
    files = set()

    def note(frame, event, argument):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("masklab."):
            files.add(frame.f_globals["__file__"])

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(previous)
    return {Path(file).resolve() for file in files}


@pytest.mark.parametrize(
    ("cipher", "variant", "cpu"),
    [
        ("aes128", "semi-fixsliced", "cortex-m0"),
        ("skinny-128-128", "fixsliced", "rv32i"),
        ("giftb64", "masked", "cortex-m4"),
    ],
)
def test_the_generators_key_covers_every_module_that_it_runs(cipher, variant, cpu, monkeypatch):
    monkeypatch.setattr(schedule, "_HARDENING_SEARCH", SearchSize(beam=1, window=1))  # only to save time
    entry = find_entry(cipher, variant)
    used = modules_that_run(lambda: codegen._generate(entry, "size", {}, cpu))
    assert any(file.name == "schedule.py" for file in used)
    assert used - {file.resolve() for file in codegen.generator_files()} == set()


def test_a_first_build_says_what_it_does_and_a_second_uses_the_cache(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MASKLAB_CACHE", str(tmp_path))
    caplog.set_level(logging.DEBUG, "masklab")
    image = firmware.build("giftb64", optimize="size")
    assert [record.getMessage() for record in caplog.records if record.levelno == logging.INFO] == [
        "Generating giftb64 fixsliced",
        f"Compiling giftb64 fixsliced with {image.compiler}",
        "Linking giftb64 fixsliced",
    ]
    assert "-ffreestanding" in caplog.text and "in the cache" not in caplog.text

    caplog.clear()
    assert firmware.build("giftb64", optimize="size").elf == image.elf
    assert "The code of giftb64 fixsliced is in the cache" in caplog.text
    assert "Generating" not in caplog.text and "-ffreestanding" not in caplog.text


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["tvla", "aes"], "did you mean aes128 or aes256?"),
        (["bench", "AES-"], "did you mean aes128 or aes256?"),
        (["tvla", "skinny"], "did you mean skinny-128-128 or skinny-128-256 or skinny-128-384?"),
        (["tvla", "gift64", "masked"], "write gift64 with --variant masked"),
        (["dudect", "aes128", "Table", "--on", "host"], "write aes128 with --variant table"),
    ],
)
def test_a_misnamed_target_gets_a_hint(arguments, hint, cli):
    status, _, errors = cli(*arguments)
    assert status == 2 and hint in " ".join(errors.split())


def test_a_symbol_whose_name_is_outside_the_file_is_refused():
    image = firmware.build("giftb64", variant="table")
    data = bytearray(image.elf)
    symbol_bytes = 16
    struct.pack_into("<I", data, image.parsed.section(".symtab").stop - symbol_bytes, len(data))
    with pytest.raises(MasklabError, match="damaged"):
        Elf(bytes(data))
