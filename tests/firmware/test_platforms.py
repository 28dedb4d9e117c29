"""Each board's HAL against its model, the Cortex-M0's back end and rules, and builds that do not fit."""

import re
import shutil

import numpy as np
import pytest
from helpers import KNOWN_ANSWERS, need_gcc, verify

from masklab import analysis, capture, firmware
from masklab.capture.emulator.board import Board
from masklab.capture.emulator.markers import load_program
from masklab.capture.simpleserial.framing import LinkError
from masklab.capture.simulator.serial_traces import SerialTraces
from masklab.core import MasklabError, ciphers
from masklab.core.isa.cortex_m import ARMV6M
from masklab.firmware.catalogue import find_entry
from masklab.firmware.image import Command
from masklab.firmware.platforms import PLATFORMS

KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[4][1:])
ENCRYPT = Command(ord("p"), None)


@pytest.mark.parametrize("platform", [name for name, one in PLATFORMS.items() if not one.is_aarch64])
def test_each_platform_gives_the_known_answer_and_says_what_it_is(platform, compiler, tmp_path):
    need_gcc(platform, compiler)
    protocol = "1.1" if compiler == "gcc" else "2.1"
    image = firmware.build(
        "aes128", variant="masked-c", platform=platform, compiler=compiler, protocol=protocol
    )
    bench = capture.Simulator(image)
    assert bench.run(KEY, PLAIN).output == SEALED and bench.run(KEY, SEALED, decrypt=True).output == PLAIN
    target = bench.device.client(bench.device.boot())
    assert target.info() == (
        "aes128 masked-c",
        image.build_hash,
        True,
        platform in ("CW308_STM32F4", "cortex-m4"),
        False,
    )
    target.command("S", bytes(16))
    assert target._ask(ENCRYPT, PLAIN, 16) == (0, SEALED)
    _, hex_file, binary = image.save(tmp_path / "out")
    assert hex_file.read_text().startswith(f":02000004{image.platform.flash.start >> 16:04X}")
    if image.platform.architecture == "thumb":
        assert int.from_bytes(binary.read_bytes()[:4], "little") == image.platform.ram.stop
    else:
        assert image.parsed.entry == image.platform.entry


@pytest.mark.parametrize("platform", ["CWLITEARM", "CW308_STM32F4", "CWNANO"])
def test_without_the_scopes_clock_the_board_still_answers_and_says_so(platform):
    image = firmware.build("gift64", variant="table", platform=platform)
    board = Board(image.platform, load_program(image), 230_400, clocked=False)
    assert not capture.Simulator(image).device.client(board).info().scope_clock
    assert "from the internal oscillator" in board.chip.setup_fault()


def test_the_f4_seeds_itself_and_stops_its_generator_again():
    image, masks = firmware.build("aes128", variant="masked-c", platform="CW308_STM32F4"), set()
    bench = capture.Simulator(image)
    for seed in (1, 2):
        board = bench.device.boot(seed)
        assert bench.device.client(board)._ask(ENCRYPT, PLAIN, 16) == (0, SEALED)
        masks.add(bytes(board._core.mem_read(image.buffer("key").start + 16, 16)))
        assert not board.chip.get(0x4002_3800) >> 24 & 1
    assert len(masks - {bytes(16)}) == 2
    board = bench.device.boot()
    board.chip.random_word = lambda: 7  # a stuck generator
    with pytest.raises(LinkError, match="no seed"):
        bench.device.client(board)._ask(ENCRYPT, PLAIN, 16)


@pytest.mark.parametrize(
    ("platform", "file", "right", "wrong", "message"),
    [
        ("CWLITEARM", "stm32.h", "RCC_CR |= HSEBYP;", "", "8,000,000 Hz from the internal oscillator"),
        ("CWLITEARM", "stm32.h", "RCC_APB2ENR |= USART1_ENABLE;", "", "USART1's clock is off"),
        ("CWLITEARM", "stm32.h", "RCC_AHBENR |= GPIOA_ENABLE;", "", "GPIOA's clock is off"),
        ("CWLITEARM", "stm32f3.c", "AF_USART1 = 7", "AF_USART1 = 1", "not in alternate function 7"),
        ("CWLITEARM", "stm32.h", "MODE_ALTERNATE = 2", "MODE_ALTERNATE = 1", "not in alternate function 7"),
        ("CWLITEARM", "stm32.h", "SCOPE_HZ / BAUD", "SCOPE_HZ / BAUD + 2", "216,847 baud"),
        ("CWLITEARM", "stm32.h", "UE | RE | TE", "UE | RE", "not enabled"),
        ("CWLITEARM", "stm32.h", "MODE_OUTPUT = 1", "MODE_OUTPUT = 0", "PA12 is not an output"),
        ("CWLITEARM", "stm32.h", "(*reg & ~(", "(*reg & 0x3ffffff & ~(", "the debug port"),
        ("CWNANO", "stm32f0.c", "AF_USART1 = 1", "AF_USART1 = 7", "not in alternate function 1"),
        ("CWNANO", "stm32f0.c", "TRIGGER_PIN = 7", "TRIGGER_PIN = 12", "PA7 is not an output"),
        ("CW308_STM32F4", "stm32f4.c", "UE = 1 << 13", "UE = 1", "not enabled"),
        ("CW308_STM32F4", "stm32f4.c", "GPIOA_ENABLE = 1 << 0", "GPIOA_ENABLE = 1 << 17", "GPIOA's clock"),
        ("CW308_STM32F4", "stm32f4.c", "RCC_CR |= PLLON;", "", "no seed"),
        ("CW308_STM32F4", "stm32f4.c", "RCC_AHB2ENR |= RNG_ENABLE;", "", "no seed"),
        ("CWHUSKY", "sam4s.c", "WDT_MR = WATCHDOG_OFF;", "", "watchdog is running"),
        ("CWHUSKY", "sam4s.c", "EEFC_FMR = 0;", "EEFC_FMR = 1 << 26;", "loop optimisation"),
        ("CWHUSKY", "sam4s.c", "KEY = 0x37", "KEY = 0x36", "125,000 baud from the internal oscillator"),
        ("CWHUSKY", "sam4s.c", "NO_PARITY = 0x800", "NO_PARITY = 0", "8N1"),
        ("CWHUSKY", "sam4s.c", "SCOPE_HZ /", "7370000 /", "460,800 baud"),
        ("CWHUSKY", "sam4s.c", "PIOA_PDR = RX | TX;", "", "not given to peripheral A"),
        ("CWHUSKY", "sam4s.c", "UART0_ENABLE | PIOA", "PIOA", "UART0's clock is off"),
        ("CWHUSKY", "sam4s.c", "PIOA_OER = TRIGGER;", "", "PA7 is not an output"),
    ],
)
@pytest.mark.catalogue
def test_a_faulty_hal_fails_as_a_board_would(platform, file, right, wrong, message, tmp_path, monkeypatch):
    folder = shutil.copytree(firmware.builder.SOURCE_FOLDER, tmp_path / "src")
    text = (folder / "hal" / file).read_text()
    assert right in text
    (folder / "hal" / file).write_text(text.replace(right, wrong))
    monkeypatch.setattr(firmware.builder, "SOURCE_FOLDER", folder)
    monkeypatch.setenv("MASKLAB_CACHE", str(tmp_path / "cache"))
    variant = "masked-c" if message == "no seed" else "table"
    bench = capture.Simulator(firmware.build("giftb64", variant=variant, platform=platform, optimize="size"))
    with pytest.raises(MasklabError, match=message):
        bench.run(bytes(16), bytes(8))
        bench.device.client(bench.device.boot())._ask(ENCRYPT, bytes(8), 8)


def test_a_build_that_does_not_fit_says_by_how_much_and_what_would(c_target):
    with pytest.raises(MasklabError, match=r'`optimize="size"` it fits here, in \d,\d+ bytes') as error:
        firmware.build("aes128", platform="CWNANO", optimize="speed")
    needed, over, there = (int(n.replace(",", "")) for n in re.findall(r"\d+,\d+", str(error.value))[:3])
    assert (needed - over, there) == (16384, 16384) and "room on CWLITEARM" in str(error.value)
    with pytest.raises(
        MasklabError, match=r"bytes of RAM, which is 1,\d+ more than its 4,096; there is room on"
    ):
        firmware.build("aes256", variant="masked-c", platform="CWNANO")
    with pytest.raises(MasklabError, match=r"bytes of RAM, .* there is room on CW308_STM32F4, cortex-m4$"):
        c_target("big[input[0]] = 1;", "volatile char big[100000];")
    with pytest.raises(MasklabError, match="message has 257 bytes; the firmware takes from 0 to 256"):
        capture.Simulator(firmware.build("gift-cofb", platform="CWNANO")).run(KEY, bytes(257), nonce=KEY)


# The Cortex-M0

NANO = [
    (cipher, variant) for variant in ("fixsliced", "masked") for cipher in ("gift128", "gift-cofb", "aes128")
]
NANO += [("giftb64", "masked"), ("gift64", "fixsliced"), ("gift64", "masked-c"), ("gift-cofb", "table")]


def nano(cipher, variant, **options):
    return firmware.build(cipher, variant=variant, **{"platform": "CWNANO", **options})


def agrees_with_the_reference(image, **lengths):
    cipher = ciphers.get(image.cipher)
    for decrypt in (False, True):
        options = {"plan": "fixed-vs-random-key", "n": 64, "decrypt": decrypt, "seed": 5, **lengths}
        source = capture.record(capture.Simulator(image), **options)
        batch = source.read()
        data = (batch.inputs,) if batch.nonces is None else (batch.nonces, batch.ad, batch.inputs)
        expected = (cipher.decrypt if decrypt else cipher.encrypt)(batch.keys, *data)
        assert (batch.outputs == (expected[0] if isinstance(expected, tuple) else expected)).all()
        assert len(set(batch.lengths.tolist())) == 1 and not source.divergences()


@pytest.mark.parametrize(("cipher", "variant"), NANO)
@pytest.mark.catalogue
def test_the_nanos_builds_are_right_in_both_directions(cipher, variant, compiler):
    image = nano(cipher, variant, compiler=compiler)
    assert image.optimize == "size" and len(image.flash) <= 16384
    agrees_with_the_reference(image, **({"ad_bytes": 19, "message_bytes": 39} if image.layout.tag else {}))


@pytest.mark.parametrize(
    ("cipher", "variant", "options"),
    [
        ("gift128", "fixsliced", {"optimize": "speed"}),  # literal pools, and keys past a load's reach
        ("aes256", "semi-fixsliced", {"optimize": "speed", "settings": ["key-schedule=table"]}),
        ("aes128", "barrel-shiftrows", {"optimize": "size"}),  # a large frame
        ("giftb128", "masked-paper", {"optimize": "size"}),
    ],
)
@pytest.mark.catalogue
def test_the_back_ends_long_reaches(cipher, variant, options, compiler):
    agrees_with_the_reference(nano(cipher, variant, platform="cortex-m0", compiler=compiler, **options))


@pytest.mark.parametrize(("cipher", "variant"), [pair for pair in NANO if pair[1] == "masked"])
@pytest.mark.catalogue
def test_the_nanos_masked_builds_are_clean_and_their_controls_leak(cipher, variant):
    """`make campaign-nano` takes a million traces."""
    image = nano(cipher, variant)
    for rules, plan, decrypt in zip(
        ARMV6M.rules, ("fixed-vs-random", "fixed-vs-random-key", "fixed-vs-random"), (0, 0, 1), strict=True
    ):
        bench = capture.Simulator(image, rules=rules)
        result = analysis.tvla(
            capture.record(bench, plan=plan, n=1000, window="all", decrypt=bool(decrypt), seed=1)
        )
        assert (result.leak, result.control) == (False, True)


@pytest.mark.catalogue
def test_verify_proves_masked_gift_on_the_nano_and_refutes_the_published_scheme():
    assert verify(nano("giftb64", "masked"), rules="scarab", window="all").verdict == "proved"
    assert (
        verify(nano("giftb128", "masked-paper"), rules="scarab", window="rounds:1").verdict
        == "counterexample"
    )


def test_a_users_circuit_is_hardened_and_exported_for_the_m0(source, tmp_path):
    path = source(
        """
        def circuit(c):
            a, b, d = (x ^ k for x, k in zip(c.input(3), c.key(3)))
            c.output(a ^ (~b.ror(5) & d), (a << 3 | b >> 7).swap_bytes() ^ 0x12345678, a.ror(16) & 0xFF00FF)
        """,
        "mix.py",
    )
    m0, m4 = (firmware.build(path, platform=platform) for platform in ("CWNANO", "CWLITEARM"))
    ours, theirs = (
        capture.record(capture.Simulator(image), n=64, seed=1).read().outputs for image in (m0, m4)
    )
    assert (ours == theirs).all() and {verify(m0, rules=rules).verdict for rules in ARMV6M.rules} == {
        "proved"
    }
    header, assembly = firmware.export(path, tmp_path / "out", platform="CWNANO")
    assert "for Cortex-M0" in header.read_text() and ".w " not in assembly.read_text()


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("eors r4, r5; muls r4, r5, r4; mov r8, r4; rev r4, r4", 4),
        ("ldr r4, [r1]; ldr r5, [r1, #4]; str r4, [r0]; ldrb r4, [r1, r6]", 8),
        ("adds r5, r1, #4; ldr r4, [r5]", 3),
        ("push {r4-r6}; pop {r4-r6}; ldm r1!, {r4, r5}", 11),
        ("cmp r4, #0; bne 1f; 1: beq 2f; nop; 2: b 3f; nop; 3: nop", 9),
        ("mov r7, lr; bl 1f; b 2f; 1: push {lr}; pop {pc}; 2: mov lr, r7", 1 + 4 + 2 + 4 + 3 + 1),
        ("mrs r4, APSR; dmb", 8),
    ],
)
def test_the_m0s_cycles(code, cycles, asm_target):
    image = asm_target(f"MASKLAB_BEGIN; {code}; MASKLAB_END", platform="CWNANO")
    assert capture.Simulator(image).run(KEY, PLAIN).cycles == cycles


#: r4 and r5 hold the shares of one word, r6 is random and r7 zero. The latches are public.
M0_SHARES = "ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r2, [r3, #4]; rors r7, r7; MASKLAB_BEGIN"


@pytest.mark.parametrize(
    ("code", "leaks_under"),
    [
        ("eors r4, r6; tst r7, r7; eors r5, r2", ""),
        ("eors r4, r6; eors r5, r2", "scarab elmo scverif"),
        ("eors r6, r4; eors r2, r5", "scarab elmo scverif"),
        ("eors r4, r6; eors r2, r5", ""),
        ("eors r6, r4; adds r7, #1; eors r2, r5", "scarab scverif"),
        ("eors r4, r6; mov r5, r7", "scarab elmo scverif"),
        ("eors r4, r6; ldr r5, [r3]", "scarab elmo"),
        ("eors r6, r4; ldr r5, [r3]", "scverif"),
        ("eors r6, r4; ldr r2, [r1, #16]", "scarab elmo"),
        ("eors r4, r6; str r7, [r1, #16]", "scarab elmo"),
        ("eors r6, r4; str r5, [r0]", "scarab elmo scverif"),
    ],
)
def test_the_m0s_operand_rules_in_the_engine_and_in_the_verifier(code, leaks_under, asm_target):
    image = asm_target(f"{M0_SHARES}; {code}; MASKLAB_END", shares=2, platform="CWNANO")
    for rules in ARMV6M.rules:
        bench = capture.Simulator(image, rules=rules)
        result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", fixed=bytes(16), n=500, seed=1))
        assert result.leak is verify(image, rules=rules).leak is (rules in leaks_under.split()), rules


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("adds r1, #1; ldr r4, [r1]", "needs an aligned address"),
        (".inst.w 0xea840405", "Cortex-M0 lacks `eor.w"),
        ("ldr r4, [r1, #16]", "past the end of the input buffer"),
        ("1: push {r4}; b 1b", "overflows the stack of"),
    ],
)
def test_what_an_m0_cannot_do(code, message, asm_target):
    with pytest.raises(MasklabError, match=message):
        capture.Simulator(asm_target(code, platform="CWNANO")).run(KEY, PLAIN)


def test_rules_belong_to_their_processor():
    with pytest.raises(MasklabError, match="rules for the Cortex-M0 'maps'; choose from scarab"):
        capture.Simulator(nano("gift64", "fixsliced"), rules="maps")


@pytest.mark.catalogue
def test_the_nanos_one_stack_leaves_the_serial_code_out_of_the_traces():
    bench = capture.Simulator(nano("aes128", "masked"), noise=0)
    source = capture.record(bench, n=5, window="all", seed=1)
    scope, lanes = capture.SimulatedScope(bench, window="all"), source.meta["bench"]["lanes"]
    scope.adc.samples, target = source.samples, bench.device.client(scope._board)
    for calls in (source._schedule.draw(0, lanes, warm_up=True).calls, source._schedule.draw(0).calls):
        target.send(calls)
        scope.arm()
        target.execute(source._schedule.operation)
        assert not scope.capture()
    assert np.array_equal(scope.get_last_trace(as_int=True) - 1024, source.read(0, 1).traces[0])


@pytest.mark.parametrize("platform", ["CWLITEARM", "CWNANO"])
@pytest.mark.catalogue
def test_the_whole_trigger_is_clean_with_the_data_coming_through_the_uart(platform):
    """A board's trace also holds the harness, and whatever the serial code left in registers and stack."""
    bench = capture.Simulator(firmware.build("giftb64", variant="masked", platform=platform))
    for plan in ("fixed-vs-random", "fixed-vs-random-key"):
        schedule = capture.record(bench, plan=plan, n=1, window="all", seed=1)._schedule
        assert analysis.tvla(SerialTraces(bench.device, schedule, 600, True)).leak is False


def test_bench_on_the_nano_passes_over_what_does_not_fit(cli, monkeypatch):
    entries = [find_entry("gift64", "fixsliced"), find_entry("aes256", "masked-c")]
    monkeypatch.setattr("masklab.firmware.catalogue.CATALOGUE", entries)
    status, result, _ = cli("bench", "--platform", "CWNANO", "--json")
    assert (status, result["too_large"], len(result["rows"])) == (0, ["aes256 masked-c"], 3)
    assert not any(row["paper_cycles"] for row in result["rows"])
