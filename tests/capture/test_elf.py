"""Users' own SimpleSerial ELF files, in the simulator and on a stand-in board."""

import pickle
import random
import shutil
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest
from faulty_scopes import FaultyScope, bench_on, build_vendor_elf
from helpers import KNOWN_ANSWERS

from masklab import analysis, capture, firmware
from masklab.core import MasklabError
from masklab.firmware.external_elf import parse_command
from masklab.firmware.image import Command

KEY, PLAIN, SEALED = KNOWN_ANSWERS[4][1:]


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    return cache(partial(build_vendor_elf, tmp_path_factory.mktemp("vendor")))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("chip", "platform"), [("F0", "CWNANO"), ("F3", "CWLITEARM"), ("F4", "CW308_STM32F4")]
)
def test_vendor_style_firmware_boots_and_answers_with_no_options(chip, platform, version, vendor):
    image = firmware.build(vendor(chip, version))
    result = capture.Simulator(image).run(KEY, PLAIN)
    assert (image.platform.name, result.output.hex()) == (platform, SEALED)
    ours = firmware.build("aes128", variant="table", platform=platform, optimize="size", compiler="gcc")
    assert result.cycles == pytest.approx(capture.Simulator(ours).run(KEY, PLAIN).cycles, rel=0.3)


@pytest.mark.catalogue
def test_its_leaks_are_named_and_give_the_key(vendor, cli):
    status, result, _ = cli("tvla", vendor("F3", 1), "--plan", "fixed-vs-random", "-n", 100, "--json")
    assert status == 1 and any(f["file"].endswith("aes_table.c") and f["line"] for f in result["findings"])
    status, result, _ = cli("cpa", vendor("F3", 2), "--cipher", "aes128", "--key", KEY, "-n", 300, "--json")
    assert (status, result["key"], result["confirmed"]) == (0, KEY, True)


@pytest.mark.parametrize(("masked", "leak"), [(1, False), (0, True)])
@pytest.mark.catalogue
def test_a_generator_that_is_read_inside_the_trigger_masks(masked, leak, vendor):
    bench = capture.Simulator(firmware.build(vendor("F4", 2, f"MASKED={masked}")), model="value")
    result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", fixed=bytes(16), n=400, seed=1))
    assert result.leak is leak and result.control is None


@pytest.mark.parametrize(("version", "masked", "leak"), [(1, 1, False), (2, 1, False), (2, 0, True)])
def test_masks_from_the_host_hide_the_input_and_zeros_are_the_control(version, masked, leak, vendor):
    image = firmware.build(vendor("F3", version, f"HOST_MASKS={masked}"), random_bytes=4, cipher="aes128")
    bench = capture.Simulator(image, model="value", noise=4)
    test = partial(capture.record, bench, plan="fixed-vs-random", fixed=bytes(16), n=200, seed=1)
    result = analysis.tvla(test())
    assert result.leak is leak and (leak or result.control)
    assert analysis.tvla(test(masks_off=True)).leak


@pytest.mark.catalogue
@pytest.mark.parametrize("defines", [(), ("SLOW_ON_MASK",)])
def test_a_branch_on_a_mask_from_the_host_is_found(defines, vendor, cli):
    result = cli("dudect", vendor("F3", 2, "HOST_MASKS=1", *defines), "--random-bytes", 4, "--json")[1]
    assert bool(result["findings"]) == bool(defines)
    for finding in result["findings"]:  # the masks that it names are the ones that were sent
        assert {bytes.fromhex(inputs["random"])[0] & 1 for inputs in finding["inputs"]} == {0, 1}


@pytest.mark.parametrize("options", [("--key-bytes", 0), ("--plan", "fixed-vs-random")])
def test_a_check_of_constant_time_that_varies_nothing_is_refused(options, vendor, cli):
    status, _, error = cli("dudect", vendor("F3", 2, "INPUT_BYTES=0"), "--input-bytes", 0, *options)
    assert status == 2 and "0 bytes long" in error


@pytest.mark.parametrize("version", [1, 2])
def test_a_command_may_have_no_payload_but_then_has_no_input_to_test(version, vendor):
    bench = capture.Simulator(firmware.build(vendor("F3", version, "INPUT_BYTES=0"), input_bytes=0))
    assert bench.run(bytes(16), b"").output.hex() == "66e94bd4ef8a2c3b884cfa59ca342b2e"  # AES on zeros
    assert analysis.tvla(capture.campaign(bench, n=100, seed=1)).leak
    assert len(capture.record(bench, n=3).read()) == 3
    with pytest.raises(MasklabError, match=r"0 bytes long; use .*random-key"):
        capture.record(bench, plan="fixed-vs-random", n=100)


@pytest.mark.parametrize(("define", "platform"), [("CW308", "CW308_STM32F0"), ("LARGE=20000", "CWNANO")])
def test_an_stm32f0_may_be_on_a_cw308_or_use_the_nanos_whole_die(define, platform, vendor, tmp_path):
    elf = firmware.build(vendor("F0", 1, define))
    for image in (elf, firmware.build(elf.save(tmp_path / "out")[1])):
        assert image.platform.name == platform
        assert capture.Simulator(image).run(KEY, PLAIN).output.hex() == SEALED


@pytest.mark.parametrize(
    ("second", "doubt"), [(1, "raises the trigger 2 times"), (0, "nothing inside the trigger")]
)
def test_a_first_pulse_that_misses_the_work_gives_no_pass(second, doubt, vendor):
    bench = capture.Simulator(firmware.build(vendor("F3", 2, f"TWO_PULSES={second}")))
    result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=200, seed=1))
    assert result.leak is None and doubt in result.summary


@pytest.mark.parametrize(
    ("second", "doubt"), [(1, "raises the trigger 2 times"), (0, "nothing inside the trigger")]
)
def test_on_a_board_too_such_a_pulse_leaves_a_gap(second, doubt, vendor, quick_usb):
    def gaps(*defines):
        with bench_on("Lite", firmware.build(vendor("F3", 2, *defines)))[0] as bench:
            return capture.record(bench, plan="fixed-vs-random", n=8, seed=1).gaps()

    assert doubt in str(gaps(f"TWO_PULSES={second}")) and not gaps()


def test_rows_repeat_in_any_order_and_after_pickling(vendor):
    source = capture.record(capture.Simulator(firmware.build(vendor("F4", 2, "MASKED=1"))), n=200, seed=1)
    late, whole = source.read(150, 160), source.read()
    assert (late.traces == whole.traces[150:160]).all() and len(np.unique(whole.traces, axis=0)) == 200
    assert (pickle.loads(pickle.dumps(source)).read(3, 140).traces == whole.traces[3:140]).all()


@pytest.mark.parametrize("platform", ["CWLITEARM", "CWHUSKY"])
def test_a_replay_equals_the_lock_step_engine(platform, tmp_path):
    """masklab's firmware, passed off as a stranger's, gives the same samples inside its longer trigger."""
    ours = firmware.build("aes128", variant="table", platform=platform)
    (tmp_path / "theirs.elf").write_bytes(ours.elf.replace(b".masklab_build", b".stranger_file"))
    exact, replayed = (
        capture.record(capture.Simulator(image, noise=0, model="value"), n=70, seed=1)
        for image in (ours, firmware.build(tmp_path / "theirs.elf"))
    )
    first = exact.explain(0).instruction
    start = next(at for at in range(100) if replayed.explain(at).instruction == first)
    assert replayed.meta["firmware"]["platform"] == platform
    assert (replayed.read().traces[:, start : start + exact.samples] == exact.read().traces).all()
    assert replayed.samples - exact.samples < 100  # the harness, on either side


@pytest.mark.parametrize("platform", ["CWNANO", "CWLITEARM"])
def test_a_hex_files_stack_tells_its_board(platform, tmp_path):
    hex_file = firmware.build("aes128", variant="table", platform=platform).save(tmp_path / "out")[1]
    assert capture.Simulator(firmware.build(hex_file)).run(KEY, PLAIN).output.hex() == SEALED


def test_masklabs_own_elf_is_recognised(tmp_path):
    built = firmware.build("gift-cofb", variant="masked-c", platform="CWNANO", protocol="1.1", window="all")
    loaded = firmware.build(built.save(tmp_path / "out")[0])
    assert loaded.describe() == built.describe() | {"flags": []} and loaded.window == built.window
    with pytest.raises(MasklabError, match="own build of gift-cofb masked-c for CWNANO"):
        firmware.build(tmp_path / "out/firmware.elf", platform="CWLITEARM")


def test_a_stripped_file_works(vendor, tmp_path):
    path = shutil.copy(vendor("F3", 1), tmp_path / "A STRIPPED FILE.ELF")
    subprocess.run(["arm-none-eabi-strip", path], check=True)
    source = capture.record(capture.Simulator(firmware.build(path, cipher="aes128")), n=3)
    assert source.explain(5).instruction.file is None and len(source.read()) == 3


def test_options_give_the_command_and_the_baud_rate(vendor):
    letter = firmware.build(vendor("F3", 1, "COMMAND=0x67", "BAUD=115200"), command="g", baud=115200)
    numbers = firmware.build(vendor("F3", 2, "COMMAND=0x30"), command="0x30", key_command="48:2")
    assert {capture.Simulator(image).run(KEY, PLAIN).output.hex() for image in (letter, numbers)} == {SEALED}


@pytest.mark.parametrize(
    ("built", "options", "message"),
    [
        (
            ("F3", 1, "COMMAND=0x67", "BAUD=115200"),
            {},
            "115,200 baud .* check `platform=`, `protocol=` and `baud=`",
        ),
        (("F3", 2, "COMMAND=0x30"), {}, "unknown command; check `key_command=`"),
        (("F3", 1), {"command": "g"}, "does not answer; check `command=`"),
        (("F3", 2), {"output_bytes": 8}, "16 bytes instead of 8; check `command=`"),
        (("F3", 2), {"protocol": "SS_VER_1_1"}, "does not speak SimpleSerial 1.1"),
        (("F3", 2), {"cipher": "gift128"}, "does not compute gift128"),
        (("F3", 2), {"platform": "CWHUSKY"}, "no firmware for CWHUSKY: it loads 0x08000000"),
        (("F3", 2), {"platform": "CWNANO"}, "its stack starts at 0x2000a000"),
        (("F3", 2), {"input_bytes": 250}, "a SimpleSerial payload holds 249"),
        (("F3", 1), {"random_bytes": 4}, "does not answer; check `mask_command=` and `random_bytes=`"),
        (("F3", 2), {"random_bytes": 249}, "payload holds 248 of them"),
        (("F3", 2), {"mask_command": "m"}, "needs `random_bytes=`"),
        (("F3", 2), {"variant": "masked"}, "already built"),
        (("F3", 2), {"window": "rounds:1"}, "raises its own trigger"),
    ],
)
def test_wrong_options_name_their_cure(built, options, message, vendor):
    with pytest.raises(MasklabError, match=message):
        capture.Simulator(firmware.build(vendor(*built), **options)).run(KEY, PLAIN)


def test_commands_as_people_write_them():
    assert parse_command(" p ", "c") == Command(ord("p"), None)
    assert {parse_command(text, "c") for text in ("0x01:0x02", "1:2", "0X1, 02", "1/2")} == {Command(1, 2)}
    for text, message in (("1", "ambiguous"), ("pq", "takes a letter"), ("", "takes"), ("300", "1 to 255")):
        with pytest.raises(MasklabError, match=message):
            parse_command(text, "--command")


def test_files_that_are_no_firmware(tmp_path):
    for name, content, message in (
        ("empty.elf", b"", "no ELF file"),
        ("hex.elf", b":020000040800F2\n", "no ELF file"),
        ("host.elf", open(sys.executable, "rb").read(), "not for a Cortex-M|no ELF file"),  # noqa: SIM115
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(MasklabError, match=message):
            firmware.build(tmp_path / name)
    with pytest.raises(MasklabError, match="cannot read"):
        firmware.build(tmp_path / "absent.elf")


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.catalogue
def test_fuzzed_files_load_or_get_a_message(own, vendor, tmp_path):
    whole = firmware.build("gift64").elf if own else vendor("F3", 1).read_bytes()
    rng, path, refused = random.Random(1), tmp_path / "fuzzed.elf", 0
    described = max(whole.find(b'{"name"'), 0)
    for _ in range(150):
        data = bytearray(whole[: rng.choice([None, None, None, rng.randrange(len(whole))])])
        for _ in range(rng.randrange(1, 6)):
            at = rng.choice([rng.randrange(160), -rng.randrange(900), described + rng.randrange(300)])
            data[at % len(data)] = rng.choice([0, 255, rng.randrange(256)])
        path.write_bytes(data)
        try:
            image = firmware.build(path)
        except MasklabError:
            refused += 1
        else:
            assert image.describe()["build_hash"] and len(image.flash) <= len(image.platform.flash)
    assert 30 < refused < 150


@pytest.mark.parametrize(
    ("name", "chip", "version"), [("Lite", "F3", 1), ("Nano", "F0", 2), ("Husky", "F4", 2)]
)
@pytest.mark.catalogue
def test_it_is_flashed_and_captured_on_a_board(name, chip, version, vendor, quick_usb):
    image = firmware.build(vendor(chip, version), cipher="aes128")
    scope = FaultyScope(firmware.build("gift64", variant="table", platform=image.platform.name), name)
    with capture.ChipWhisperer(image, scope=scope) as bench:
        assert bench.run(KEY, PLAIN).output.hex() == SEALED
        scope.rates = {"lost request byte": 0.03, "corrupt reply byte": 0.03}
        traces = capture.record(bench, plan="fixed-vs-random", n=70, seed=1)
    assert analysis.tvla(traces).leak is True and any(traces.meta["tally"]["retries"].values())
    assert ("is modelled" in str(traces.meta["notes"])) is (name == "Nano")


@pytest.mark.catalogue
def test_a_trigger_that_varies_is_data_on_both_benches(vendor, quick_usb):
    image, options = firmware.build(vendor("F3", 2, "SLOW_ON_ODD")), {"fixed": bytes(16), "n": 150, "seed": 1}
    for bench in (capture.Simulator(image), bench_on("Pro", image)[0]):
        traces = capture.record(bench, plan="fixed-vs-random", **options)
        batch = traces.read()
        assert (batch.lengths > batch.lengths.min()).tolist() == (batch.inputs[:, 0] & 1 == 1).tolist()
        assert analysis.tvla(traces, summed=True).findings[0].effects == ("length",)
    assert not any(traces.meta["tally"]["retries"].values())
