"""Code that was compiled elsewhere: .s, .o and .a files, a function in a linked ELF file, and HEX files."""

import numpy as np
import pytest
from described import archived, bench_for, compiled, linked, on_each_processor, results_of
from faulty_scopes import build_vendor_elf
from helpers import slow_unless

from masklab import analysis, capture, firmware
from masklab.core import MasklabError
from masklab.firmware import Function, Output, Secret, Xor
from masklab.firmware.binaries.hex_file import elf_from_hex
from masklab.firmware.elf import Elf

CALLER = """
    #include <stdint.h>
    uint32_t part(uint32_t);
    uint32_t offset = 5, calls;
    static const uint8_t table[4] = {3, 1, 4, 1};
    uint32_t whole(uint32_t x) { return part(x) + offset + table[x & 3] + (calls++ > 1000000); }
"""
PART = "#include <stdint.h>\nuint32_t part(uint32_t x) { return x ^ 0x100; }"
DRAWING = """
    #include <stdint.h>
    __attribute__((%s)) uint32_t rng32(void) { return *(volatile uint32_t *)0x60000000 + 1; }
    uint32_t draw(void) { return rng32() ^ 1; }
"""


def whole(*files):
    def reference(x):
        return (x ^ 0x100) + 5 + np.array([3, 1, 4, 1])[x & 3]

    return Function(
        "whole", files, [Secret("x", "uint32")], returns=Output("y", "uint32"), reference=reference
    )


def drawing(*files):
    return Function("draw", files, returns=Output("y", "uint32"), word_generator="rng32")


@on_each_processor(("CWLITEARM", "clang"), ("rv32", "gcc"))
def test_objects_and_archives_of_the_other_compiler(source, tmp_path, platform, compiler):
    maker = "clang" if compiler == "gcc" or platform == "CWLITEARM" else "gcc"
    caller, part = (
        compiled(source(text, name), platform, maker) for text, name in ((CALLER, "a.c"), (PART, "b.c"))
    )
    # The archive comes first, where a plain link would pass it by.
    function = whole(archived(tmp_path / "libpart.a", part), caller)
    assert results_of(bench_for(function, platform, compiler), x=2) == {"y": [0x102 + 9]}


def test_assembly_without_the_preprocessor(source, compiler):
    text = (
        ".syntax unified\n.thumb\n.global flip\nflip:\n# if this were C, it would fail\nmvns r0, r0\nbx lr\n"
    )
    function = Function(
        "flip", [source(text, "flip.s")], [Secret("x", "uint8")], returns=Output("y", "uint8")
    )
    bench = bench_for(function, compiler=compiler)
    assert results_of(bench, x=1) == {"y": [254]}
    assert 6 in {finding.line for finding in analysis.tvla(capture.campaign(bench, n=400, seed=1)).findings}


def test_masklab_target_in_an_archive(source, tmp_path):
    text = "void masklab_target(char *output, const char *input) { output[0] = input[0] + 1; }"
    library = archived(tmp_path / "lib.a", compiled(source(text)))
    bench = capture.Simulator(firmware.build(library, key_bytes=0, input_bytes=1, output_bytes=1))
    assert bench.run("", "41").output == b"B"


@pytest.mark.parametrize(
    ("platform", "code", "data"),
    [
        ("CWLITEARM", 0x0800_0000, 0x2000_0000),
        slow_unless(False, "cortex-m0", 0, 0x2000_0000),
        slow_unless(False, "CWLITEARM", 0x8000, 0x1_8000),
        slow_unless(False, "CWLITEARM", 0x8000, 0x8400),
        ("rv32", 0x8000_0000, 0x8000_1000),
        slow_unless(False, "rv32", 0x1_0000, 0x2_0000),
    ],
)
def test_a_function_in_a_linked_elf_has_its_variables_and_tables(source, tmp_path, platform, code, data):
    flags = ("-O2", "-g")
    objects = [
        compiled(source(text, name), platform, flags=flags) for text, name in ((CALLER, "a.c"), (PART, "b.c"))
    ]
    bench = bench_for(whole(linked(tmp_path / "app.elf", objects, "whole", code, data)))
    assert results_of(bench, x=2) == {"y": [0x102 + 9]}
    result = analysis.tvla(capture.campaign(bench, n=400, seed=1))
    assert {cause.instruction.function for each in result.findings for cause in each.causes} == {
        "whole",
        "part",
    }
    assert (str(tmp_path / "b.c"), 2) in {(each.file, each.line) for each in result.findings}


def test_a_linked_elf_is_not_for_a_board(source, tmp_path, cli):
    linked(tmp_path / "app.elf", [compiled(source(PART))], "part")
    source(
        "from masklab.firmware import *\nTARGET = Function('part', ['app.elf'], [Secret('x', 'uint32')])",
        "part.py",
    )
    for command in ("run part.py --on usb", "build part.py --out built"):
        status, _, errors = cli(*command.split())
        assert status == 2 and "linked ELF" in errors


@pytest.mark.parametrize(
    "platform", ["CWLITEARM", slow_unless(False, "cortex-m0"), slow_unless(False, "rv32")]
)
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_compiled_generator_is_replaced(source, tmp_path, platform, is_linked):
    """The real one would crash on its register."""
    file = compiled(source(DRAWING % "noinline"), platform, flags=("-O2", "-g"))
    if is_linked:
        file = linked(tmp_path / "app.elf", [file], "draw")
    bench = bench_for(drawing(file), platform)
    assert bench.call(masks_off=True).results["y"] == 1
    assert bench.call(seed=1).results["y"] != bench.call(seed=2).results["y"]


@pytest.mark.parametrize(
    ("flags", "message"), [(("-O2", "-g"), "inlined or spec"), (("-O2",), "no debug info")]
)
def test_a_generator_that_may_be_inlined_is_refused(source, flags, message):
    with pytest.raises(MasklabError, match=message):
        firmware.build(drawing(compiled(source(DRAWING % "used"), flags=flags)))


def test_damaged_objects_and_archives_are_refused_by_name(source, tmp_path):
    part = compiled(source(PART), flags=("-O2", "-g"))
    arguments = [Secret("x", "uint32", 1, Xor(2))]
    for good in (part, archived(tmp_path / "lib.a", part)):
        data, bad = good.read_bytes(), good.with_stem("damaged")
        for content in (b"", data[:30], data[: len(data) // 2], b"!<thin>\n", bytes(200)):
            bad.write_bytes(content)
            with pytest.raises(MasklabError, match=bad.name):
                firmware.build(Function("part", [bad], arguments))


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """Firmware that masklab did not build, as an ELF file and as a HEX file."""
    elf = build_vendor_elf(tmp_path_factory.mktemp("vendor"))
    hex_file = elf.with_suffix(".hex")
    hex_file.write_bytes(firmware.build(elf).hex)
    return elf, hex_file


def test_a_hex_file_gives_the_traces_of_its_elf_file(vendor):
    batches = [
        next(iter(capture.record(capture.Simulator(firmware.build(file)), n=4, seed=1).batches()))
        for file in vendor
    ]
    assert batches[0].traces.any() and np.array_equal(batches[0].traces, batches[1].traces)


def test_masklabs_own_hex_file_runs(cli):
    assert cli("build", "aes128", "--variant", "table", "--out", "built")[0] == 0
    block = ("--key", "00" * 16, "--input", "00" * 16)
    status, result, _ = cli("run", "built/firmware.hex", *block, "--json")
    assert (status, result["output"]) == (0, "66e94bd4ef8a2c3b884cfa59ca342b2e")


def test_a_changed_hex_file_is_refused_or_has_the_same_bytes(vendor):
    _, path = vendor
    data, rng, region = path.read_bytes(), np.random.default_rng(1), firmware.build(path).platform.flash
    flash, refused = Elf(elf_from_hex(path, data, None)).flash(region), 0
    for at, byte in zip(rng.integers(0, len(data), 100), rng.integers(0, 256, 100), strict=True):
        for changed in (data[:at] + bytes([byte]) + data[at + 1 :], data[:at]):
            try:
                assert Elf(elf_from_hex(path, changed, None)).flash(region) == flash
            except MasklabError as error:
                refused += path.name in str(error)
    assert refused > 190


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("tvla {} -n 60", 1),
        (f"run {{}} --on usb --cipher aes128 --key {'00' * 16} --input {'00' * 16}", 0),
        slow_unless(False, "cpa {} --cipher aes128 -n 300", 0),
        slow_unless(False, "capture {} -n 4 --out set", 0),
    ],
)
def test_commands_take_a_hex_file(cli, vendor, request, command, expected):
    if "usb" in command:
        request.getfixturevalue("plug_in")()
    status, _, errors = cli(*(word.format(vendor[1]) for word in command.split()))
    assert status == expected, errors
