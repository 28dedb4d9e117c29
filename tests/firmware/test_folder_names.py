"""Folders whose names compilers write with escapes."""

import pytest

from masklab import capture, firmware

LETTERS = "José 李"
SOURCES = {
    "plain.S": ".syntax unified\n.thumb\n{}",
    "macro.S": ".syntax unified\n.thumb\n.macro nothing\nnop\n.endm\n{}",
    "macro.s": ".syntax unified\n.thumb\n.macro nothing\nnop\n.endm\n{}",
}
ROUTINE = ".global masklab_target\n.thumb_func\nmasklab_target:\nldr r3, [r1]\nstr r3, [r0]\nbx lr\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / LETTERS).mkdir()
    return tmp_path / LETTERS


@pytest.mark.parametrize("name", SOURCES)
def test_an_instruction_is_traced_to_its_file(name, folder, compiler):
    (folder / name).write_text(SOURCES[name].format(ROUTINE))
    source = capture.record(capture.Simulator(firmware.build(folder / name, compiler=compiler)), n=2)
    instruction = source.explain(0).instruction
    assert (instruction.file, instruction.source) == ((folder / name).as_posix(), "ldr r3, [r1]")


def test_generated_code_is_named_alike_whatever_the_cache_is_called(folder, monkeypatch):
    monkeypatch.setenv("MASKLAB_CACHE", str(folder))
    image = firmware.build("gift64", variant="masked-paper", compiler="clang")
    instruction = capture.record(capture.Simulator(image), n=2).explain(100).instruction
    assert instruction.file.startswith("masklab/firmware/generated/") and instruction.source
