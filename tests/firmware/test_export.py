"""Exported files, built as someone else's project."""

import hashlib
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
from helpers import COFB_KAT_SHA256, KNOWN_ANSWERS, cofb_kat_text, need, random_rows

from masklab import analysis, capture, firmware
from masklab.capture.inputs.calls import Calls, Operation
from masklab.capture.simpleserial.client import HarnessClient
from masklab.core import MasklabError, ciphers

ENTRY = (
    "void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)"
)


@pytest.fixture
def project(tmp_path, source):
    """Exports a cipher and builds it with a caller, in which NAME stands for the cipher's prefix."""

    def build(cipher, variant, body, before="", optimize="speed", settings=(), **options):
        header, *others = firmware.export(
            cipher, tmp_path / "my project", variant=variant, optimize=optimize, settings=settings
        )
        text = f'#include "NAME.h"\n{before}\n{ENTRY}\n{{\n{body}\n}}\n'.replace("NAME", header.stem)
        return firmware.build([source(text), *others], include_dirs=header.parent, **options)

    return build


@pytest.mark.parametrize(
    ("cipher", "variant", "optimize"),
    [
        ("gift64", "fixsliced", "speed"),
        ("aes128", "fixsliced", "size"),
        ("aes256", "semi-fixsliced", "speed"),
        ("aes128", "barrel-shiftrows", "size"),
    ],
)
def test_every_parallel_block_is_encrypted_and_decrypted_in_place(cipher, variant, optimize, project):
    reference, blocks = ciphers.get(cipher), 8 if variant == "barrel-shiftrows" else 2
    size = blocks * reference.block_bytes
    body = f"""NAME_key schedule;
        NAME_set_key(&schedule, key);
        NAME_encrypt(output, input, &schedule);
        for (int i = 0; i < {size}; i++) output[{size} + i] = output[i];
        NAME_decrypt(output + {size}, output + {size}, &schedule);"""
    sizes = {"key_bytes": reference.key_bytes, "input_bytes": size, "output_bytes": 2 * size}
    key, plain = random_rows(1, reference.key_bytes).tobytes(), random_rows(2, blocks, reference.block_bytes)
    output = (
        capture.Simulator(project(cipher, variant, body, optimize=optimize, **sizes))
        .run(key, plain.tobytes())
        .output
    )
    assert output == reference.encrypt(key, plain).tobytes() + plain.tobytes()


@pytest.mark.parametrize("cflags", ["-O0", "-O3 -flto"])
def test_a_masked_block_cipher_stays_clean_in_another_project(cflags, project, compiler):
    body = (
        "NAME_key schedule; NAME_set_key(&schedule, key, NULL); NAME_encrypt(output, input, &schedule, NULL);"
    )
    image = project("giftb128", "masked", body, shares=2, cflags=cflags, compiler=compiler)
    bench = capture.Simulator(image)
    key, plain, sealed = next(vector for name, *vector in KNOWN_ANSWERS if name == "giftb128")
    result = analysis.tvla(capture.campaign(bench, n=3000, seed=1))
    assert (bench.run(key, plain).output.hex(), result.leak, result.control) == (sealed, False, True)


@pytest.mark.parametrize("cflags", ["-O0", "-O3 -flto"])
@pytest.mark.parametrize(("variant", "model"), [("masked", "pipeline"), ("masked-strict", "strict")])
@pytest.mark.catalogue
def test_masked_cofb_stays_clean_however_it_is_compiled(variant, model, cflags, compiler):
    image = firmware.build("gift-cofb", variant=variant, cflags=cflags, compiler=compiler)
    bench, options = (
        capture.Simulator(image, model=model),
        {"window": "all", "ad_bytes": 5, "message_bytes": 19},
    )
    sources = [
        capture.record(bench, plan="fixed-vs-random", n=2000, vary=vary, decrypt=decrypt, seed=1, **options)
        for vary, decrypt in (("nonce", False), ("message", True))
    ]
    result = analysis.tvla(sources)
    assert (result.leak, result.control) == (False, True)


#: The input is the two lengths, a byte to flip, and the data. Everything is passed at odd addresses.
NIST_CALLER = """
    unsigned long long sealed, opened;
    uint8_t odd[17];
    for (int i = 0; i < 16; i++) odd[1 + i] = key[i];
    const uint8_t *data = input + 3, *k = odd + 1;
    output[0] = crypto_aead_encrypt(output + 5, &sealed, data, input[0], data, input[1], 0, k, k);
    output[4 + input[2]] ^= 1;
    output[1] = crypto_aead_decrypt(output + 55, &opened, 0, output + 5, sealed, data, input[1], k, k);
    output[2] = sealed, output[3] = opened;
"""
NIST_RANDOM = """
    void masklab_random(uint8_t *bytes, size_t count)
    { static uint8_t x; while (count--) *bytes++ = x = 5 * x + 1; }
"""


@pytest.mark.parametrize("variant", ["fixsliced", "masked"])
def test_the_nist_interface_gives_the_designers_file(variant, project, compiler):
    image = project(
        "gift-cofb",
        variant,
        NIST_CALLER,
        NIST_RANDOM,
        input_bytes=35,
        output_bytes=88,
        random_bytes=0,
        compiler=compiler,
        defines="GIFT_COFB_MASKED_UNPROTECTED_NIST",
    )
    target = HarnessClient(capture.Simulator(image).device.boot(), image.layout)

    def call(message, ad, flipped=0):
        values = {"key": bytes(range(16)), "input": bytes([len(message), len(ad), flipped, *range(32)])}
        target.send(
            Calls.split_into_shares(
                {name: np.frombuffer(data, np.uint8)[None] for name, data in values.items()},
                image.layout,
                None,
            )
        )
        target.execute(Operation(image.window))
        return target.receive(88)

    def seal(message, ad):
        output, size = call(message, ad), len(message)
        assert (*output[:4], output[55 : 55 + size]) == (0, 0, size + 16, size, message)
        return output[5 : 21 + size]

    assert hashlib.sha256(cofb_kat_text(seal)).hexdigest() == COFB_KAT_SHA256
    for flipped in (1, 20, 21, 36):
        output = call(bytes(20), b"", flipped)
        assert (*output[:4], output[55:75]) == (0, 255, 36, 0, bytes(20))


@pytest.mark.parametrize(
    ("cipher", "variant"),
    [
        ("gift-cofb", "masked"),
        ("ascon-aead128", "masked"),
        ("aes128", "masked"),
        ("gift64", None),
        ("gift128", "masked-c"),
    ],
)
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_the_files_stand_alone_without_warnings(cipher, variant, level, cli):
    need(shutil.which("arm-none-eabi-gcc"), "arm-none-eabi-gcc")
    status, out, _ = cli("export", cipher, "--out", "lib", *["--variant", variant] * bool(variant), "--json")
    header, *sources = out["files"]
    options = ["-mcpu=cortex-m3", "-ffreestanding", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run(
        ["arm-none-eabi-gcc", *options, "-std=c11", level, "-nostdlib", "-r", *sources, "-o", "all.o"],
        check=True,
    )
    subprocess.run(["arm-none-eabi-gcc", *options, "-fsyntax-only", "-x", "c++", header], check=True)
    missing = subprocess.check_output(["arm-none-eabi-nm", "-uj", "all.o"], text=True).split()
    assert status == 0 and not missing


@pytest.mark.parametrize(
    ("variant", "settings"),
    [("interleaved", {}), ("portable", {}), ("masked", {}), ("masked", {"protection": "levelled"})],
)
def test_ascons_nist_interface_agrees_with_the_reference(variant, settings, project):
    sizes = {"input_bytes": 35, "output_bytes": 88, "random_bytes": 0}
    defines = "ASCON_AEAD128_MASKED_UNPROTECTED_NIST"
    image = project(
        "ascon-aead128", variant, NIST_CALLER, NIST_RANDOM, settings=settings, defines=defines, **sizes
    )
    bench, key, data = capture.Simulator(image), bytes(range(16)), bytes(range(32))
    for size, ad_size in product((0, 1, 16, 31, 32), (0, 15, 16, 17)):
        output = bench.run(key, bytes([size, ad_size, 0]) + data).output
        sealed = ciphers.get("ascon-aead128").encrypt(key, key, data[:ad_size], data[:size]).tobytes()
        assert (output[1], output[5 : 21 + size], output[55 : 55 + size]) == (0, sealed, data[:size])
        assert bench.run(key, bytes([size, ad_size, 1]) + data).output[1] == 255


@pytest.mark.parametrize("variant", ["masked", "masked-paper"])
def test_a_masked_export_takes_a_plain_key_only_on_request(variant, project):
    with pytest.raises(MasklabError, match="crypto_aead_encrypt"):
        project("gift-cofb", variant, NIST_CALLER, NIST_RANDOM, input_bytes=35, output_bytes=88)


def test_a_circuit_is_exported_under_its_own_name(source, project):
    path = source("def circuit(c):\n    a, b = c.input(2)\n    c.output(a | b)", "my-or.py")
    image = project(
        path,
        None,
        "my_or_masked(output, input, key, (const uint32_t *)random);",
        shares=2,
        input_bytes=8,
        output_bytes=4,
    )
    assert capture.Simulator(image).run(bytes(16), "0f00000133000002").output.hex() == "3f000003"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["target.c"], "name a cipher or a .py circuit"),
        (["aes128", "--set", "key-schedule"], "NAME=VALUE"),
        (["aes128", "--set", "key-schedule=magic"], "choose from bitsliced, table"),
        (["gift64", "--optimize", "both"], "speed"),
    ],
)
def test_refusals_write_nothing(arguments, message, cli, tmp_path):
    status, _, errors = cli("export", *arguments, "--out", "lib")
    assert status == 2 and message in errors and not (tmp_path / "lib").exists()


def test_a_folder_with_files_is_left_alone(cli, source, tmp_path):
    source("mine", "gift64_fixsliced.h")
    status, _, _ = cli("export", "gift64", "--out", ".")
    assert status == 2 and [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
