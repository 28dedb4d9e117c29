"""The built-in ciphers as Arm code, driven over the simulated board's serial line."""

import hashlib
import shutil
import subprocess

import numpy as np
import pytest
from harness_calls import Session
from helpers import (
    COFB_KAT_SHA256,
    ENTRIES,
    KNOWN_ANSWERS,
    cofb_kat_text,
    external_block_vectors,
    need,
    random_rows,
    sampled,
    slow_unless,
)

from masklab import capture, firmware
from masklab.core import MasklabError, ciphers

BLOCK_ENTRIES = sampled(entry for entry in ENTRIES if entry.values[0].cipher != "gift-cofb")
VARIANTS = [entry.variant for entry in firmware.CATALOGUE if entry.cipher == "gift-cofb"]
KEY = bytes(range(16))


@pytest.mark.parametrize("entry", BLOCK_ENTRIES)
def test_known_answer(entry, compiler):
    vector = next(vector for name, *vector in KNOWN_ANSWERS if name == entry.cipher)
    Session(entry.cipher, entry.variant, compiler).check_block(*vector)


@pytest.mark.parametrize("entry", BLOCK_ENTRIES)
def test_all_published_vectors(entry, compiler):
    vectors, session = external_block_vectors(entry.cipher), Session(entry.cipher, entry.variant, compiler)
    for vector in vectors:
        session.check_block(*vector)


@pytest.mark.parametrize("variant", [slow_unless(name == "fixsliced", name) for name in VARIANTS])
def test_cofb_regenerates_the_designers_file_and_decrypts_it(variant, compiler):
    session = Session("gift-cofb", variant, compiler)

    def seal(message, ad):
        sealed, _ = session.call(False, key=KEY, nonce=KEY, ad=ad, input=message)
        assert session.call(True, key=KEY, nonce=KEY, ad=ad, input=sealed) == (message, True)
        return sealed

    assert hashlib.sha256(cofb_kat_text(seal)).hexdigest() == COFB_KAT_SHA256


@pytest.mark.parametrize("variant", VARIANTS)
def test_cofb_rejects_forgeries_and_leaves_no_plaintext(variant, compiler):
    session, message = Session("gift-cofb", variant, compiler), b"nineteen byte text!"
    sealed, _ = session.call(False, key=KEY, nonce=KEY, ad=b"ad", input=message)
    for bit in [*range(0, 19 * 8, 13), *range(19 * 8, 35 * 8)]:  # every bit of the tag
        forged = bytearray(sealed)
        forged[bit // 8] ^= 1 << bit % 8
        assert session.call(True, key=KEY, nonce=KEY, ad=b"ad", input=bytes(forged)) == (bytes(19), False)
    assert session.call(True, key=KEY, nonce=KEY, ad=b"AD", input=sealed) == (bytes(19), False)


@pytest.mark.parametrize("variant", VARIANTS)
def test_cofb_takes_the_same_cycles_wherever_a_tag_is_wrong(variant, compiler):
    bench = capture.Simulator(firmware.build("gift-cofb", variant=variant, compiler=compiler))
    sealed = bench.run(KEY, b"hello", nonce=KEY).output
    tried = [sealed, sealed[:5] + bytes(16), sealed[:-1] + bytes([sealed[-1] ^ 1])]
    results = [bench.run(KEY, data, nonce=KEY, decrypt=True) for data in tried]
    assert [result.output for result in results] == [b"hello", None, None]
    assert len({result.cycles for result in results}) == 1


def test_cofb_at_its_size_limits():
    bench = capture.Simulator(firmware.build("gift-cofb", variant="masked-c"))
    ad, message = (row.tobytes() for row in random_rows(1, 2, 1024))
    sealed = bench.run(KEY, message, nonce=KEY, ad=ad).output
    assert sealed == ciphers.get("gift-cofb").encrypt(KEY, KEY, ad, message).tobytes()
    assert bench.run(KEY, sealed, nonce=KEY, ad=ad, decrypt=True).output == message
    with pytest.raises(MasklabError, match="message has 1,025 bytes"):
        bench.run(KEY, bytes(1025), nonce=KEY)


@pytest.mark.parametrize("decrypt", [False, True])
@pytest.mark.parametrize("entry", sampled(ENTRIES, quick=("gift64", "aes128")))
def test_agrees_with_the_reference_on_random_keys(entry, compiler, decrypt):
    image = firmware.build(entry.cipher, variant=entry.variant, compiler=compiler)
    source = capture.record(
        capture.Simulator(image), plan="fixed-vs-random-key", n=300, decrypt=decrypt, seed=5
    )
    batch, cipher = source.read(), ciphers.get(entry.cipher)
    assert len(np.unique(batch.keys, axis=0)) > 100
    assert len(set(batch.lengths.tolist())) == 1 and not source.divergences()
    data = (batch.inputs,) if batch.nonces is None else (batch.nonces, batch.ad, batch.inputs)
    expected = (cipher.decrypt if decrypt else cipher.encrypt)(batch.keys, *data)
    assert (batch.outputs == (expected[0] if isinstance(expected, tuple) else expected)).all()


@pytest.mark.parametrize("variant", ["masked-paper", slow_unless(False, "masked")])
def test_masked_aes_may_be_semi_fixsliced(variant):
    vector = next(vector for name, *vector in KNOWN_ANSWERS if name == "aes128")
    Session("aes128", variant, None, settings={"representation": "semi-fixsliced"}).check_block(*vector)


def test_hex_and_bin_files_match_objcopy(tmp_path):
    need(shutil.which("arm-none-eabi-objcopy"), "arm-none-eabi-objcopy")
    elf, hex_file, binary = firmware.build("aes128", variant="masked-c", cflags="-O0").save(tmp_path / "out")
    for arguments in ([elf, "--gap-fill=0xff"], ["-I", "ihex", hex_file]):
        subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", *arguments, tmp_path / "flat"], check=True)
        assert (tmp_path / "flat").read_bytes().rstrip(b"\xff") == binary.read_bytes().rstrip(b"\xff")


def test_builds_repeat_exactly_and_hold_no_local_path(compiler, tmp_path, monkeypatch):
    first = firmware.build("gift64", compiler=compiler)
    monkeypatch.setenv("MASKLAB_CACHE", str(tmp_path / "another cache"))
    monkeypatch.chdir(tmp_path)
    assert firmware.build("gift64", compiler=compiler).elf == first.elf
    assert str(firmware.builder.SOURCE_FOLDER.parent.parent).encode() not in first.elf
    assert firmware.build("gift64", compiler=compiler, optimize="size").flash != first.flash


def test_an_edited_header_is_never_hidden_by_the_cache(source, c_target, tmp_path):
    (tmp_path / "my headers").mkdir()
    for value in (1, 2):
        source(f"#define VALUE {value}", "my headers/value.h")
        image = c_target(
            "output[0] = VALUE + MORE;",
            "#include <value.h>",
            include_dirs=[tmp_path / "my headers"],
            defines=["MORE=4"],
        )
        assert capture.Simulator(image).run(KEY, KEY).output[0] == value + 4


def test_c_and_assembly_link_together_with_setup_and_data(source, compiler):
    c = source("""
        #include <stdint.h>
        uint32_t twice(uint32_t);
        static uint32_t start = 20, added;
        void masklab_setup(void) { added = start++; }
        void masklab_target(uint8_t *out, const uint8_t *in, const uint8_t *key, const uint8_t *random)
        { out[0] = twice(start + added + in[2]); }
    """)
    assembly = source(
        ".syntax unified\n.thumb\n.global twice\n.thumb_func\ntwice: adds r0, r0\nbx lr\n", "twice $x.S"
    )
    image = firmware.build([c, assembly], compiler=compiler, input_bytes=3, key_bytes=0, output_bytes=1)
    assert capture.Simulator(image).run(b"", "000001").output == bytes([84])
