"""SimpleSerial, the board model's strictness, and NewAE's own package on top of both."""

import random
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from helpers import KNOWN_ANSWERS, need_module
from hypothesis import given
from hypothesis import strategies as st

from masklab import analysis, capture, core, firmware
from masklab.capture.inputs.calls import Operation
from masklab.capture.simpleserial import framing
from masklab.capture.simpleserial.client import HarnessClient
from masklab.capture.simpleserial.framing import decode_reply, encode_request
from masklab.core import MasklabError, ciphers

KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[4][1:])
OK = "03 65 01 02 eb 00"


def boot(target="aes128", **options):
    return capture.Simulator(firmware.build(target, **options)).device.boot()


def ask(board, command, subcommand=0, payload=b""):
    """The data and the status."""
    *data, (_, status) = map(
        decode_reply, board.feed(encode_request(command, subcommand, payload)).split(b"\0")[:-1]
    )
    return b"".join(payload for _, payload in data), status[0]


def test_frames_match_those_of_newae():
    assert framing.crc8(b"123456789") == 0xC3
    board = boot()
    exchanges = [
        ((1, 2, KEY), f"15 01 02 10 {KEY.hex()} 24 00", OK),
        ((1, 1, PLAIN), f"15 01 01 10 {PLAIN.hex()} 62 00", f"14 72 10 {SEALED.hex()} 40 00 {OK}"),
        (
            (1, 1, bytes(16)),
            f"04 01 01 10 {'01' * 15} 02 e9 00",
            f"14 72 10 7df76b0c1ab899b33e42f047b91b546f d4 00 {OK}",
        ),
        ((ord("v"), 0, b""), "02 76 01 02 79 00", f"05 72 01 03 4e 00 {OK}"),
        ((0x10, 0, bytes.fromhex("00aa0000bb")), "02 10 02 05 02 aa 01 03 bb 30 00", "05 65 01 01 a6 00"),
    ]
    for request, sent, answer in exchanges:
        assert encode_request(*request) == bytes.fromhex(sent)
        assert board.feed(bytes.fromhex(sent)) == bytes.fromhex(answer)
    assert board.feed(bytes.fromhex("02 76 01 02 78 00")) == bytes.fromhex("05 65 01 02 71 00")
    assert board.feed(bytes.fromhex("09 76 01 00")) == bytes.fromhex("05 65 01 05 df 00")
    assert board.feed(b"\x01" * 300 + b"\0") == bytes.fromhex("05 65 01 04 92 00")
    assert board.feed(b"\0\0") == b""
    assert ask(board, 1, 1, bytes(17)) == (b"", 4)
    assert ask(board, ord("w")) == (b"vw\x01SWXRIQT", 0)


def test_payloads_of_every_length_round_trip(c_target):
    image = c_target(
        "memcpy(output, input, 256);",
        "#include <string.h>",
        input_bytes=256,
        output_bytes=256,
        random_bytes=0,
    )
    board = capture.Simulator(image).device.boot()
    for length in range(248):
        data = (bytes(length), b"\xff" * length, random.Random(length).randbytes(length))[length % 3]
        assert ask(board, ord("W"), 1, bytes(2) + data) == (b"", 0)
        assert ask(board, ord("X"), 0, bytes(7)) == (b"", 0)
        assert ask(board, ord("R"), 0, struct.pack("<HB", 0, length)) == (data, 0)
    assert len(ask(board, ord("R"), 0, struct.pack("<HB", 0, 249))[0]) == 249
    assert ask(board, ord("R"), 0, struct.pack("<HB", 8, 249)) == (b"", 0x11)
    assert ask(board, ord("W"), 1, struct.pack("<H", 255) + bytes(2)) == (b"", 0x11)


@pytest.mark.parametrize("target", ["aes128", "gift-cofb"])
def test_the_firmware_survives_fuzzed_bytes_and_frames(target):
    board, rng = boot(target, variant="masked-c"), random.Random(7)
    for _ in range(400):
        payload = bytes(
            rng.choice([0, 0, 1, 2, 16, 255, rng.randrange(256)])
            for _ in range(rng.choice([0, 2, 3, 7, 16, 32, 249]))
        )
        frame = bytearray(encode_request(rng.choice(b"\x01SWXRvw?"), rng.randrange(9), payload))
        if rng.random() < 0.4:
            frame[rng.randrange(len(frame))] = rng.randrange(256)
        answer = board.feed(rng.randbytes(rng.choice([0, 0, 0, 5, 400])) + frame + b"\0")
        assert decode_reply(answer.split(b"\0")[-2])[0] == ord("e")
    cipher = ciphers.get(target)
    expected = cipher.encrypt(KEY, PLAIN, b"", b"").tobytes() if target == "gift-cofb" else SEALED
    assert ask(board, 1, 7, b"\x10" + bytes(16) + KEY + PLAIN) == (expected, 0)


@given(st.binary(max_size=12))
def test_fuzzed_replies_decode_or_get_a_message(frame):
    try:
        command, payload = decode_reply(frame)
    except MasklabError as error:
        assert "corrupt frame" in str(error)
    else:
        assert len(frame) == len(payload) + 4 and command < 256


def test_masked_firmware_never_falls_back_to_zero_masks():
    image = firmware.build("aes128", variant="masked-c")
    board, states = capture.Simulator(image).device.boot(), []
    board.watch(image.parsed.symbols["masklab_execute"].start, states.append)
    assert [ask(board, *request)[1] for request in ((1, 2, KEY), (1, 1, PLAIN), (ord("X"), 0, bytes(7)))] == [
        0x10
    ] * 3
    assert ask(board, ord("S"), 0, bytes(15)) == (b"", 4) and not states
    assert ask(board, ord("S"), 0, bytes(16)) == (b"", 0)
    assert ask(board, 1, 3, KEY + PLAIN) == ask(board, 1, 1, PLAIN) == (SEALED, 0)
    for name in ("key", "input", "random"):
        at = image.buffer(name).start - image.platform.ram.start
        first, second = (state.ram[at : at + 16] for state in states)
        assert len({first, second, KEY, PLAIN, bytes(16)}) == 5


def test_the_generator_is_chacha20(c_target):
    image = c_target(
        "memcpy(output, random, 150);", "#include <string.h>", output_bytes=150, random_bytes=150
    )
    target, seed = HarnessClient(capture.Simulator(image).device.boot(), image.layout), bytes(range(32))
    target.command("S", seed)
    for _ in range(2):
        stream = Cipher(algorithms.ChaCha20(seed, bytes(16)), None).encryptor().update(bytes(64 + 150))
        target.execute(Operation(image.window))
        assert target.receive(150) == stream[64:]
        seed = stream[:32]


@pytest.mark.parametrize(
    ("window", "calls"), [("cipher", [False, True]), ("key-schedule", [True, False]), ("all", [True, True])]
)
def test_the_trigger_spans_the_window(window, calls):
    image = firmware.build("aes128", window=window)
    board, levels = capture.Simulator(image).device.boot(), []
    board.watch(
        image.parsed.symbols["masklab_call"].start, lambda _: levels.append(board.chip.trigger_is_high)
    )
    assert ask(board, 1, 1, PLAIN) == (SEALED, 0)  # under the stock key
    assert levels == calls and board.chip.trigger_pulses == 1


@pytest.mark.parametrize("variant", ["table", "fixsliced", "masked-c", "masked"])
def test_the_chipwhisperer_package_drives_the_board(variant):
    cw = need_module("chipwhisperer")
    bench = capture.Simulator(firmware.build("aes128", variant=variant))
    scope = capture.SimulatedScope(bench, seed=1)
    target = cw.target(scope, cw.targets.SimpleSerial2)
    if variant.startswith("masked"):
        target.send_cmd("S", 0, bytearray(range(16)))
        assert list(target.simpleserial_wait_ack()) == [0]
    trace = cw.capture_trace(scope, target, bytearray(PLAIN), bytearray(KEY))
    assert bytes(trace.textout) == SEALED
    assert scope.adc.trig_count == bench.run(KEY, PLAIN).cycles
    assert len(trace.wave) == max(scope.adc.trig_count, 5000) and 0.01 < trace.wave.std() < 0.2
    scope.arm()
    assert scope.capture() is True  # no trigger


@pytest.mark.catalogue
def test_traces_captured_by_the_chipwhisperer_package_give_the_key(tmp_path):
    cw = need_module("chipwhisperer")
    scope = capture.SimulatedScope(capture.Simulator(firmware.build("aes128", variant="table")), seed=1)
    scope.adc.samples = 900  # all of the first round
    target, project = cw.target(scope, cw.targets.SimpleSerial2), cw.create_project(str(tmp_path / "lab"))
    for plain in np.random.default_rng(1).integers(0, 256, (400, 16), np.uint8):
        project.traces.append(cw.capture_trace(scope, target, bytearray(plain), bytearray(KEY)))
    project.save()
    result = analysis.cpa(core.open_traces(tmp_path / "lab.cwp"), cipher="aes128")
    assert (result.key, result.confirmed, result.traces) == (KEY, True, 400)
