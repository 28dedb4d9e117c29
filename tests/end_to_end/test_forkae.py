"""ForkSkinny, PAEF and SAEF: the reference, the three strategies, their costs and their export."""

import hashlib
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
from helpers import COFB_KAT_SHA256, KAT_LENGTHS, KNOWN_ANSWERS, need, random_rows, slow_unless

from masklab import analysis, capture, dudect, firmware
from masklab.core import ciphers
from masklab.core.errors import MasklabError
from masklab.firmware.catalogue import find_entry

#: Of the designers' known-answer files, which have 1,089 records each.
KAT_SHA256 = {
    "paef-64-192": "d7ed5a18083acac21b4a49d06763495b8e87e57ff8287c90a9b0e3b69d134df0",
    "paef-128-192": "e90f6ad951bb28b4e9d0f1f6f9fec7922bbd2eaf3121930eac96fb3358cb37ba",
    "paef-128-256": "b9330d1b6324ae70e81e58beb1b890e7e456249d53706d3dd5a2537b1b99695e",
    "paef-128-288": "6490b1bf2bb8ada074d4f9f75884396979f88580b1877c4a457650927f65bae3",
    "saef-128-192": "76ca2c5a4bdbe3bb9f50f94e35ef4fcaf1b63bcf32cfe0501c6836cf183bdda8",
    "saef-128-256": "659e63b3da8c92646666d5c92931a5c35e7be9164355c9e7bd6638dc0bafc886",
}
NAMES = list(KAT_SHA256)
#: C0 and C1 from the designers' reference code, for the tweakey 00 01 02... and the input 00 11 22...
FORKS = {
    "paef-64-192": ("91d092d06b39e68f", "10d0eb20e59809fc"),
    "paef-128-192": ("1b034c994176271ac2c9ad78c4699235", "626865ac9c10685a550ca85c3f932e54"),
    "paef-128-256": ("1078c53597fc5e4c9d91a8eae8f5a876", "d6fd008b1f5f14aaf1341a5f76e5a32f"),
    "paef-128-288": ("0503eea5ce3dfdc58ddb66ea16034627", "4416dbca60c8ac06409a7da08410fdb2"),
}
BUILDS = [
    ("portable", ""),
    ("portable", "tweakey-schedule=on-the-fly"),
    *(("table", f"tables={count} tables-in={place}") for count in "41" for place in ("rom", "ram")),
    ("neon", ""),
]
KEY = bytes(range(16))


def kat_text(name, seal):
    nonce = KEY[: ciphers.get(name).nonce_bytes]
    records = []
    for count, lengths in enumerate(KAT_LENGTHS, 1):
        message, ad = (bytes(range(length)) for length in lengths)
        fields = {"Key": KEY, "Nonce": nonce, "PT": message, "AD": ad, "CT": seal(nonce, ad, message)}
        lines = [f"Count = {count}", *(f"{field} = {data.hex().upper()}" for field, data in fields.items())]
        records.append("\n".join(lines) + "\n\n")
    return "".join(records).encode()


def forgeries(mode, nonce):
    """A sealed message of three bytes, and forgeries of it. The last three have the right tag."""
    tweakey, padded = mode.first_call(KEY, nonce, b"", b"abc")

    def sealed(at, change):
        block = padded.copy()
        block[0, at] ^= change
        c0, c1 = mode.block_cipher.fork(tweakey, block)
        return c0.tobytes() + c1.tobytes()[:3]

    right = sealed(0, 0)
    flipped = [right[:at] + bytes([right[at] ^ 1]) + right[at + 1 :] for at in (0, len(right) - 1)]
    return right, [*flipped, sealed(3, 0x80), sealed(3, 1), sealed(-1, 0x80)]


@pytest.mark.parametrize("name", FORKS)
def test_forkskinny_gives_the_designers_outputs(name):
    cipher = ciphers.get(name).block_cipher
    tweakey, block = bytes(range(cipher.key_bytes)), bytes(range(0, 256, 17))[: cipher.block_bytes]
    c0, c1 = map(bytes.fromhex, FORKS[name])
    assert [rows.tobytes() for rows in cipher.fork(tweakey, block)] == [c0, c1]
    assert [rows.tobytes() for rows in cipher.invert(tweakey, c0)] == [block, c1]
    assert (cipher.encrypt(tweakey, block).tobytes(), cipher.decrypt(tweakey, c1).tobytes()) == (c1, block)
    last = cipher.intermediates(tweakey, block)["round_output"][-1, 0]
    assert "".join(f"{cell:0{cipher.block_bytes // 8}x}" for cell in last) == c1.hex()


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", NAMES)
def test_the_reference_gives_the_designers_file(name):
    text = kat_text(name, lambda *arguments: ciphers.get(name).encrypt(KEY, *arguments).tobytes())
    assert hashlib.sha256(text).hexdigest() == KAT_SHA256[name]


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_rejects_wrong_tags_and_wrong_padding(name):
    mode = ciphers.get(name)
    nonce = KEY[: mode.nonce_bytes]
    right, wrong = forgeries(mode, nonce)
    messages, accepted = mode.decrypt(KEY, nonce, b"", np.array([list(text) for text in (right, *wrong)]))
    assert accepted.tolist() == [True] + [False] * 5 and messages.tobytes() == b"abc" + bytes(15)
    tag = mode.encrypt(KEY, nonce, b"ad", b"")
    assert mode.decrypt(KEY, nonce, b"ad", np.vstack([tag, tag ^ 1]))[1].tolist() == [True, False]


def test_the_reference_refuses_what_the_counter_cannot_count():
    mode, too_long = ciphers.get("paef-64-192"), bytes(8 * 8191 + 1)
    for call, ad, text in [(mode.encrypt, too_long, b""), (mode.decrypt, b"", too_long + bytes(8))]:
        with pytest.raises(MasklabError, match="at most 8,191 blocks"):
            call(KEY, KEY[:6], ad, text)
    with pytest.raises(MasklabError, match="8-byte tag"):
        mode.decrypt(KEY, KEY[:6], b"", bytes(7))


#: Prints NIST's known-answer file. Its status says which of the other checks failed.
KAT_PROGRAM = r"""
    #include <stdio.h>
    #include <string.h>
    #include "name.h"

    static unsigned char odd[34], *const data = odd + 1, text[1 << 18];
    static unsigned long long size;

    static void show(const char *label, const unsigned char *bytes, unsigned long long count)
    {
        printf("%s = ", label);
        while (count--) printf("%02X", *bytes++);
        printf("\n");
    }

    static int seal(const unsigned char *message, unsigned long long m, unsigned long long a)
    { return crypto_aead_encrypt(text + 1, &size, message, m, a > 32 ? text : data, a, 0, data, data); }

    static int unseal(unsigned long long c, unsigned long long a)
    { return crypto_aead_decrypt(text + 1, &size, 0, text + 1, c, data, a, data, data); }

    int main(void)
    {
        static const unsigned char zeros[32];
        for (int i = 0; i < 32; i++) data[i] = i;
        for (unsigned count = 0; count < 33 * 33; count++) {
            unsigned m = count / 33, a = count % 33;
            if (seal(data, m, a)) return 1;
            printf("Count = %u\n", count + 1);
            show("Key", data, 16), show("Nonce", data, NAME_NONCE_BYTES);
            show("PT", data, m), show("AD", data, a), show("CT", text + 1, size), printf("\n");
            if (unseal(size, a) || size != m || memcmp(text + 1, data, m)) return 2;
            seal(text + 1, m, a);
            text[1 + count % size] ^= 1 << count % 8;
            if (unseal(size, a) != -1 || size || memcmp(text + 1, zeros, m)) return 3;
        }
        if (unseal(NAME_TAG_BYTES - 1, 0) != -1) return 4;
    #ifdef NAME_LONGEST_BYTES
        unsigned long long most = NAME_LONGEST_BYTES;
        if (!seal(text + 1, most + 1, 0) || !seal(data, 0, most + 1)) return 5;
        if (!unseal(most + 1 + NAME_TAG_BYTES, 0)) return 6;
        if (most < sizeof text && (seal(text + 1, most, 0) || unseal(size, 0))) return 7;
    #endif
        return 0;
    }
"""


def run_exported(program, files, is_aarch64, source):
    header, *sources = files
    compiler, runner = (
        (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]) if is_aarch64 else (["gcc"], [])
    )
    for tool in (compiler[0], *runner):
        need(shutil.which(tool), tool)
    main = source(program.replace("name", header.stem).replace("NAME", header.stem.upper()))
    flags = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{header.parent}"]
    subprocess.run([*compiler, *flags, main, *sources, "-o", main.with_suffix("")], check=True)
    return subprocess.check_output([*runner, main.with_suffix("")], timeout=120)


@pytest.mark.parametrize(
    ("name", "variant", "settings"),
    [
        slow_unless(i == j or (j == 6 and i in (0, 3)), name, *build)
        for (i, name), (j, build) in product(enumerate(NAMES), enumerate(BUILDS))
    ],
)
def test_exported_code_gives_the_designers_file(name, variant, settings, source, tmp_path):
    files = firmware.export(name, tmp_path / "lib", variant=variant, settings=settings.split())
    text = run_exported(KAT_PROGRAM, files, variant == "neon", source)
    assert hashlib.sha256(text).hexdigest() == KAT_SHA256[name]
    mode = ciphers.get(name)
    for message, ad in product((0, 1, 16, 31), (0, 5, 32)):  # which ties the reference to the file
        sealed = mode.encrypt(KEY, KEY[: mode.nonce_bytes], bytes(range(ad)), bytes(range(message)))
        assert text.split(b"\n\n")[33 * message + ad].endswith(sealed.tobytes().hex().upper().encode())


def test_a_mode_with_a_key_schedule_is_exported_alike(source, tmp_path):
    files = firmware.export("gift-cofb", tmp_path / "lib", variant="table")
    assert hashlib.sha256(run_exported(KAT_PROGRAM, files, False, source)).hexdigest() == COFB_KAT_SHA256
    with pytest.raises(MasklabError, match="export masked instead"):
        firmware.export("gift-cofb", tmp_path / "other", variant="masked-c")


@pytest.mark.parametrize(("name", "variant"), [("aes128", "table"), ("gift64", "neon")])
def test_a_block_cipher_in_c_is_exported(name, variant, source, tmp_path):
    key, plain, sealed = next(map(bytes.fromhex, row[1:]) for row in KNOWN_ANSWERS if row[0] == name)
    program = f"""
        #include <stdio.h>
        #include "name.h"
        int main(void)
        {{
            _Alignas(4) uint8_t key[] = {{{str(list(key))[1:-1]}}};
            _Alignas(4) uint8_t data[NAME_BLOCKS * NAME_BLOCK_BYTES] = {{{str(list(plain))[1:-1]}}};
            name_set_key(key);
            name_encrypt(data, data), fwrite(data, 1, NAME_BLOCK_BYTES, stdout);
            name_decrypt(data, data), fwrite(data, 1, NAME_BLOCK_BYTES, stdout);
        }}
    """
    files = firmware.export(name, tmp_path / "lib", variant=variant)
    assert run_exported(program, files, variant == "neon", source) == sealed + plain


@pytest.mark.parametrize(
    ("name", "variant", "platform", "compiler"),
    [
        ("paef-64-192", "portable", "CW308_NEORV32", "clang"),
        ("paef-128-288", "table", "CWNANO", "gcc"),
        ("saef-128-192", "neon", "aarch64", "clang"),
    ],
    indirect=["compiler"],
)
def test_firmware_rejects_wrong_tags_and_wrong_padding(name, variant, platform, compiler):
    mode = ciphers.get(name)
    bench = capture.Simulator(firmware.build(name, variant=variant, platform=platform, compiler=compiler))
    nonce, message = random_rows(1, mode.nonce_bytes).tobytes(), random_rows(2, 21).tobytes()
    sealed = bench.run(KEY, message, nonce=nonce, ad=KEY).output
    assert sealed == mode.encrypt(KEY, nonce, KEY, message).tobytes()
    assert bench.run(KEY, sealed, nonce=nonce, ad=KEY, decrypt=True).output == message
    right, wrong = forgeries(mode, nonce)
    outputs = [bench.run(KEY, text, nonce=nonce, decrypt=True).output for text in (right, *wrong)]
    assert outputs == [b"abc"] + [None] * 5


@pytest.mark.parametrize(("variant", "leak"), [("portable", False), ("table", True)])
def test_dudect_passes_portable_and_flags_table(variant, leak):
    bench = capture.Simulator(firmware.build("paef-128-288", variant=variant, platform="cortex-m0"))
    result = dudect.check(bench, decrypt=True, ad_bytes=1, message_bytes=3)
    assert (result.leak, {finding.kind for finding in result.findings}) == (
        leak,
        {"address"} if leak else set(),
    )
    assert find_entry("paef-128-288", variant).constant_time != leak


@pytest.mark.campaign
@pytest.mark.parametrize("platform", ["CWLITEARM", "cortex-m0"])
@pytest.mark.parametrize("schedule", ["precomputed", "on-the-fly"])
@pytest.mark.parametrize("name", NAMES)
def test_portable_is_constant_time_however_it_is_compiled(name, schedule, platform):
    assert dudect.matrix(name, platform=platform, settings={"tweakey-schedule": schedule}).leak is False


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", NAMES)
def test_no_row_is_slower_than_the_papers(name, compiler, cli):
    status, out, _ = cli("bench", name, "--platform", "cortex-m0", "--compiler", compiler, "--json")
    published = [row for row in out["rows"] if row["paper_cycles_per_byte"]]
    assert (status, len(out["rows"]), len(published)) == (0, 12, 4 if name == "paef-64-192" else 9)
    assert all(row["cycles_per_byte"] <= row["paper_cycles_per_byte"] for row in published)


@pytest.mark.catalogue
def test_bench_counts_as_the_paper_does(cli):
    status, out, _ = cli("bench", "paef-64-192", "--variant", "portable", "--platform", "cortex-m0", "--json")
    rows = {(row["operation"], row["options"]["tweakey-schedule"]): row for row in out["rows"]}
    fast, slow = rows["decrypt", "precomputed"], rows["decrypt", "on-the-fly"]
    assert (status, len(rows), fast["block_bytes"], slow["gain"]) == (0, 4, 8, None)
    assert (fast["paper_cycles_per_byte"], fast["paper_code_bytes"], fast["paper_ram_bytes"]) == (
        4167,
        1955,
        392,
    )
    assert fast["paper_gain"] == pytest.approx(1 - 4167 / 6767)
    assert 0.17 < fast["gain"] == pytest.approx(1 - fast["cycles_per_byte"] / slow["cycles_per_byte"])
    assert all(row["cycles_per_byte"] <= row["paper_cycles_per_byte"] for row in rows.values())
    bench = capture.Simulator(firmware.build("paef-64-192", platform="cortex-m0"))
    runs = [bench.run(KEY, bytes(size), nonce=KEY[:6]).cycles / size for size in range(8, 65, 8)]
    assert rows["encrypt", "precomputed"]["cycles_per_byte"] == pytest.approx(np.mean(runs), rel=0.002)


@pytest.mark.catalogue
def test_bench_gives_no_cycles_under_emulation(cli):
    arguments = ("bench", "paef-64-192", "--variant", "neon", "--platform", "aarch64")
    row = cli(*arguments, "--json")[1]["rows"][0]
    assert (row["cycles"], row["cycles_per_byte"], row["paper_cycles_per_byte"]) == (None, None, 1184)
    assert row["instructions_per_byte"] > row["instructions"] / 8 > 0
    assert "Instructions/byte" in cli(*arguments)[1]


@pytest.fixture(scope="module")
def bench():
    return capture.Simulator(firmware.build("saef-128-256"))


@pytest.mark.parametrize("decrypt", [False, True])
def test_every_call_marks_the_rounds_to_its_first_output(bench, decrypt):
    source = capture.record(bench, n=1, decrypt=decrypt, ad_bytes=1, message_bytes=1, seed=1)
    assert [number for _, number in source.round_starts() if number] == [*range(1, 49)] * 2


def test_tvla_varies_the_key_too_and_finds_the_leak(bench):
    sources = capture.campaign(bench, n=400, window="rounds:1-2", vary="message", ad_bytes=0, seed=1)
    assert len(sources) == 6 and analysis.tvla(sources[::3]).leak


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plan": "semi-fixed"}, "does not encrypt its nonce"),
        ({"window": "key-schedule"}, "no key schedule of its own"),
        (
            {"plan": "fixed-vs-random", "window": "rounds:1-2", "vary": "message"},
            '`vary="nonce"` or `vary="ad"`',
        ),
        ({"window": "rounds:49"}, "within rounds 1 to 48"),
    ],
)
def test_what_does_not_apply_is_refused(bench, options, message):
    with pytest.raises(MasklabError, match=message):
        capture.record(bench, n=10, **options)


def test_the_first_call_is_that_of_the_mode():
    mode, nonce = ciphers.get("saef-128-192"), KEY[:7]
    tweakey, block = mode.first_call(KEY, nonce, b"ad", bytes(20))
    assert (tweakey.tobytes(), block.tobytes()) == (KEY + nonce + b"\x0b", b"ad\x80" + bytes(13))
    calls = mode.intermediates(KEY, nonce, b"ad", bytes(20))
    assert len(calls["tweakey"]) == 3
    assert (calls["cipher_output"][0] == mode.block_cipher.encrypt(tweakey, block)).all()
    with pytest.raises(MasklabError, match="other branch"):
        mode.first_call(KEY, nonce, b"", bytes(20), decrypt=True)


def test_cpa_is_refused(cli):
    status, _, errors = cli("cpa", "saef-128-256", "-n", "100")
    assert status == 2 and "no CPA for saef-128-256" in errors
