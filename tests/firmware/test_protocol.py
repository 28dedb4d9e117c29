"""The firmware's serial code, checked from outside the simulator: under AddressSanitizer and on QEMU."""

import os
import random
import shutil
import struct
import subprocess

import pytest
from helpers import KNOWN_ANSWERS, ROOT, need, need_module
from hypothesis import given
from hypothesis import strategies as st
from qemu import Qemu

from masklab import capture, firmware
from masklab.capture.simpleserial.client import HarnessClient
from masklab.capture.simpleserial.framing import FRAMINGS, LinkError
from masklab.firmware.image import Command

KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[4][1:])
both_protocols = pytest.mark.parametrize("protocol", ["1.1", "2.1"])
SIZES = {"SHARES": 2, "KEY": 16, "INPUT": 48, "OUTPUT": 48, "NONCE": 16, "AD": 32, "TAG": 16, "RANDOM": 70}
SILENCE = b"\xfe\xff"


def payloads():
    for length in range(250):
        yield from (bytes(length), b"\xff" * length, random.Random(length).randbytes(length))


@both_protocols
def test_frames_of_every_length_round_trip(protocol):
    bench = capture.Simulator(firmware.build("gift64", variant="table", protocol=protocol, platform="CWNANO"))
    target = bench.device.client(bench.device.boot())
    for payload in payloads():
        assert target.command("Q", payload, len(payload)) == payload


def test_our_frames_are_newaes_for_every_length():
    cw, written = need_module("chipwhisperer"), []
    theirs = cw.targets.SimpleSerial2()
    theirs.write = lambda frame: written.append(bytes(frame))
    for payload in payloads():
        theirs.send_cmd(0x51, 7, bytearray(payload))
        assert written.pop() == FRAMINGS["2.1"].encode(Command(0x51, 7), payload)


def test_version_1_answers_as_the_stock_firmware_does():
    board = capture.Simulator(firmware.build("aes128", protocol="1.1")).device.boot()
    assert board.feed(b"x" * 24) == b"" and board.feed(b"v\n") == b"z01\n"
    assert board.feed(b"k" + KEY.hex().encode() + b"\n") == b"z00\n"
    for request in (PLAIN.hex() + "\n", PLAIN.hex().upper() + "\r", PLAIN.hex() + "\r\n"):
        assert board.feed(b"k2b7e" + b"p" + request.encode()) == b"r3925841D02DC09FBDC118597196A0B32\nz00\n"
    assert board.feed(b"y\n") == b"r0D\nz00\n" and b"6B1000701000" in board.feed(b"w\n")
    assert board.feed(b"?00\np00zz\n\n") == b""
    assert {board.feed(b"p" + b"0" * digits + b"\n") for digits in (0, 31, 34, 500, 9000)} == {b"z04\n"}


@both_protocols
@given(st.binary(max_size=20) | st.from_regex(rb"([rz][0-9A-Fa-fg]{0,5}\n?){1,3}", fullmatch=True))
def test_fuzzed_answers_decode_or_get_a_message(protocol, answer):
    try:
        status, data = FRAMINGS[protocol].decode(answer)
    except LinkError as error:
        assert error.cause in ("timeout", "lost byte", "corrupt reply")
    else:
        assert status < 256 and len(data) < len(answer)


def sanitized(folder, protocol, sources=firmware.builder.SOURCE_FOLDER):
    compiler, program = shutil.which("cc"), folder / "harness"
    flags = [
        "-g",
        "-O1",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-Wall",
        "-Wextra",
        "-Werror",
    ]
    trial = compiler and subprocess.run(
        [compiler, *flags, "-xc", "-", "-o", program], input=b"int main(void){}"
    )
    need(trial and trial.returncode == 0, "a C compiler with AddressSanitizer")
    flags += [f"-D{name}{'_BYTES' * (name != 'SHARES')}={size}" for name, size in SIZES.items()]
    flags += [
        "-DBLOCKS=1",
        "-DDEFAULT_SPAN=0",
        "-DONE_STACK=0",
        f"-I{sources}",
        "-idirafter",
        sources / "include",
        "-idirafter",
        sources / "libc",
    ]
    files = [
        sources / f"harness/{name}.c"
        for name in ("main", "execute", "generator", f"simpleserial_{protocol[0]}")
    ]
    subprocess.run(
        [compiler, *flags, *files, ROOT / "tests/support/fuzz/harness.c", "-o", program], check=True
    )
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return lambda data: subprocess.run(
        [program], input=data, capture_output=True, env=environment, timeout=120
    )


def fuzz(protocol, count):
    """Mostly well-formed requests with sizes at and around each limit, so that they get past the framing."""
    rng, framing, stream = random.Random(1), FRAMINGS[protocol], bytearray()
    edges = [0, 1, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 95, 96, 97, 249, 250, 255, 256, 65535]
    for _ in range(count):
        first, second, buffer = rng.choice(edges), rng.choice(edges), rng.randrange(6)
        data = rng.randbytes(min(rng.choice(edges), 246))
        name, payload = rng.choice(
            [
                (b"W", bytes([buffer]) * (protocol == "1.1") + struct.pack("<H", first) + data),
                (b"R", struct.pack("<HB", first, second & 255)),
                (
                    b"X",
                    struct.pack("<3B2H", *(rng.choice([0, 0, 0, 1, 2, 3]) for _ in range(3)), first, second),
                ),
                (b"\x01m", bytes([first & 255]) + data),
                (b"\x01SQITvwykpWXR", data),
            ]
        )
        request = bytearray(
            framing.encode(Command(rng.choice(name), rng.choice([buffer, rng.randrange(9)])), payload)
        )
        for _ in range(rng.choice([0, 0, 0, 1, 3])):
            at = rng.randrange(len(request))
            request[at : at + rng.randrange(2)] = rng.choice([rng.randbytes(1), b"7" * 600, SILENCE, b"\0"])
        stream += request
    return bytes(stream)


@both_protocols
def test_the_parser_survives_fuzzing_under_address_sanitizer(protocol, tmp_path):
    run, framing = sanitized(tmp_path, protocol), FRAMINGS[protocol]
    last = framing.resynchronise + framing.encode(Command(ord("Q"), None), b"alive")
    result = run(fuzz(protocol, 60_000) + random.Random(2).randbytes(1 << 20) + b" " + last)
    assert result.returncode == 0 and not result.stderr, result.stderr.decode()
    assert framing.decode(result.stdout[-framing.answer_bytes(5) :]) == (0, b"alive")
    assert result.stdout.count(result.stdout[-framing.answer_bytes(0) :]) > 5000  # successes


def test_the_fuzzing_finds_a_missing_bound(tmp_path):
    sources = shutil.copytree(firmware.builder.SOURCE_FOLDER, tmp_path / "src")
    text, bound = (sources / "harness/main.c").read_text(), "offset + count > SHARES * buffers"
    (sources / "harness/main.c").write_text(text.replace(bound, "offset + count > 1 + SHARES * buffers"))
    assert b"AddressSanitizer" in sanitized(tmp_path, "2.1", sources)(fuzz("2.1", 20_000)).stderr


def test_half_a_frame_times_out(tmp_path):
    version = FRAMINGS["2.1"].encode(Command(ord("v"), None), b"")
    answer = sanitized(tmp_path, "2.1")(SILENCE + version[:3] + SILENCE + version).stdout
    assert answer.hex(" ") == "05 65 01 03 3c 00 05 72 01 03 4e 00 03 65 01 02 eb 00"


@pytest.mark.parametrize(("protocol", "kind"), [("1.1", "SimpleSerial"), ("2.1", "SimpleSerial2")])
def test_the_stm32f4_image_boots_on_qemu_and_answers_newaes_classes(protocol, kind, compiler, tmp_path):
    cw = need_module("chipwhisperer")
    need(shutil.which("qemu-system-arm"), "qemu-system-arm")
    image = firmware.build(
        "aes128", variant="masked", platform="CW308_STM32F4", protocol=protocol, compiler=compiler
    )
    command = [
        "qemu-system-arm",
        "-M",
        "netduinoplus2",
        "-display",
        "none",
        "-monitor",
        "none",
        "-nic",
        "none",
    ]
    command += [
        "-chardev",
        "stdio,id=s,signal=off",
        "-serial",
        "chardev:s",
        "-kernel",
        image.save(tmp_path / "f")[0],
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            port, framing = Qemu(process), FRAMINGS[protocol]
            for _ in range(300):  # what is sent before the UART is enabled is lost
                port.write(framing.resynchronise + framing.encode(Command(ord("Q"), None), b""))
                if port.read(1, seconds=0.1):
                    break
            port.write(framing.encode(Command(ord("Q"), None), b"the end"))
            heard = b""
            while not heard.endswith(
                capture.Simulator(image).device.boot().feed(framing.encode(Command(81, None), b"the end"))
            ):
                heard += (byte := port.read(1))
                assert byte, "QEMU does not answer"

            ours = HarnessClient(port, image.layout, protocol)
            assert ours.info() == ("aes128 masked", image.build_hash, False, True, False)  # it has no clocks
            with pytest.raises(LinkError, match="no seed"):  # and its generator never gets ready
                ours._ask(Command(ord("p"), None), PLAIN, 0)

            target = cw.target(port, getattr(cw.targets, kind))
            target.simpleserial_write("S", bytearray(range(16)))
            target.simpleserial_wait_ack()
            target.set_key(bytearray(KEY))
            for _ in range(2):
                target.simpleserial_write("p", bytearray(PLAIN))
                assert bytes(target.simpleserial_read("r", 16)) == SEALED
            assert ours.info().seeded
        finally:
            process.kill()
