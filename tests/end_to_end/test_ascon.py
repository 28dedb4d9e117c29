"""Ascon: its known answers, its costs, its proofs and its leaks."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from harness_calls import Session
from helpers import external, kat_text, random_rows, slow_unless

from masklab import analysis, capture, dudect, firmware, masking
from masklab.core import MasklabError, ciphers, open_traces

ASCON = "ascon-aead128"
KEY, NONCE = bytes(range(16)), bytes(range(16, 32))
#: Of the designers' LWC_AEAD_KAT_128_128.txt, which has 1,089 records.
KAT_SHA256 = "bbbc34692fe05e5fda0a3b025585622ab3e3747495e5e3655b29aae8c2a4bd33"
LEVELLED = {"protection": "levelled"}
#: All of a levelled build that sees the key or the right tag.
KEYED_PARTS = "function:X_set_key,initialise,finalise,check_tag,X_wipe".replace("X", "ascon_aead128_masked")
MASKED = ["masked-c", "masked", "masked-strict"]
BUILDS = [
    *((variant, {}) for variant in ("portable", "interleaved", *MASKED)),
    *((variant, LEVELLED) for variant in MASKED),
]


def builds(*quick):
    cases = [
        slow_unless(name in quick, variant, settings, id=name)
        for variant, settings in BUILDS
        for name in ["-".join([variant, *settings.values()])]
    ]
    return pytest.mark.parametrize(("variant", "settings"), cases)


def bench(variant, settings=(), **options):
    image = firmware.build(ASCON, variant=variant, settings=settings, **options)
    model = {"masked-c": "value", "masked-strict": "strict"}.get(variant, "pipeline")
    return capture.Simulator(image, model=model)


def is_the_designers_file(seal):
    return hashlib.sha256(kat_text(seal, NONCE, 0x20, 0x30)).hexdigest() == KAT_SHA256


def test_the_hash_is_that_of_the_designers_file():
    assert hashlib.sha256(external("vectors/Ascon-AEAD128.txt").read_bytes()).hexdigest() == KAT_SHA256


def test_the_reference_regenerates_the_designers_file_and_decrypts_it():
    cipher = ciphers.get(ASCON)

    def seal(message, ad):
        sealed = cipher.encrypt(KEY, NONCE, ad, message)
        opened, accepted = cipher.decrypt(KEY, NONCE, ad, sealed)
        assert (opened.tobytes(), accepted.all()) == (message, True)
        return sealed.tobytes()

    assert is_the_designers_file(seal)


@pytest.mark.parametrize(
    ("ad", "message", "sealed"),
    [
        ("", "", "e355159f292911f794cb1432a0103a8a"),
        ("00", "", "944df887cd4901614c5dedbc42fc0da0"),
        ("000102", "000102", "f19d28312f928677703fea1614f57d9fd0d7bd"),
    ],
)
def test_version_1_2_gives_records_of_its_own_file(ad, message, sealed):
    cipher = ciphers.get("ascon-128")
    assert cipher.encrypt(KEY, KEY, bytes.fromhex(ad), bytes.fromhex(message)).tobytes().hex() == sealed


def test_version_1_2_has_no_firmware():
    with pytest.raises(MasklabError, match="no code for ascon-128"):
        firmware.build("ascon-128")


@pytest.mark.parametrize(
    "platform",
    ["CWLITEARM", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("cortex-m0", "rv32"))],
)
@builds("interleaved")
def test_firmware_regenerates_the_designers_file_and_decrypts_it(variant, settings, platform):
    session = Session(ASCON, variant, None, settings=settings, platform=platform)

    def seal(message, ad):
        sealed, _ = session.call(False, key=KEY, nonce=NONCE, ad=ad, input=message)
        assert session.call(True, key=KEY, nonce=NONCE, ad=ad, input=sealed) == (message, True)
        return sealed

    assert is_the_designers_file(seal)


@builds("portable", "masked", "masked-levelled")
def test_forgeries_are_rejected_and_leave_no_plaintext(variant, settings):
    session, message = Session(ASCON, variant, None, settings=settings), b"nineteen byte text!"
    sealed, _ = session.call(False, key=KEY, nonce=NONCE, ad=b"ad", input=message)
    for bit in [*range(0, 19 * 8, 13), *range(19 * 8, 35 * 8)]:  # every bit of the tag
        forged = bytearray(sealed)
        forged[bit // 8] ^= 1 << bit % 8
        assert session.call(True, key=KEY, nonce=NONCE, ad=b"ad", input=bytes(forged)) == (bytes(19), False)
    assert session.call(True, key=KEY, nonce=NONCE, ad=b"AD", input=sealed) == (bytes(19), False)


@pytest.mark.parametrize(
    ("variant", "settings", "most"), [("interleaved", {}, 40), ("masked", {}, 125), ("masked", LEVELLED, 45)]
)
def test_cycles_for_each_byte_of_a_long_message(variant, settings, most):
    rows = {row.operation: row for row in capture.costs(bench(variant, settings).image)}
    assert rows["encrypt"].cycles <= 16 * most


def test_the_masked_permutation_takes_at_most_2600_cycles():
    permutations = capture.record(bench("masked"), n=1, window="function:ascon_aead128_masked_permute")
    assert 2 * 1752 < permutations.samples <= 2 * 2600  # its gates alone take 1,752


@builds("interleaved", "masked")
def test_the_catalogue_states_the_randomness_that_the_code_takes(variant, settings):
    image = bench(variant, settings).image
    entry = next(each for each in firmware.CATALOGUE if (each.cipher, each.variant) == (ASCON, variant))
    drawn = max(row.random_words for row in capture.costs(image))
    assert 4 * drawn == image.layout.random == 4 * sum(entry.random_words_with(settings))


PROOFS = [
    slow_unless(quick, *case, id="-".join(map(str, case)))
    for quick, *case in [
        (True, "masked", "full", "CWLITEARM", True),
        (False, "masked", "full", "CWLITEARM", False),
        (False, "masked", "levelled", "CWLITEARM", True),
        (False, "masked-strict", "full", "CWLITEARM", True),
        (False, "masked-c", "full", "CWLITEARM", True),
        (False, "masked", "full", "CW308_FE310", True),
        (False, "masked", "full", "CWNANO", True),
    ]
]


@pytest.mark.parametrize(("variant", "protection", "platform", "decrypt"), PROOFS)
def test_masked_builds_are_proved(variant, protection, platform, decrypt):
    """The given tag is a variable of the proof, so that it holds for a right one and for a wrong one."""
    simulator = bench(variant, {"protection": protection}, platform=platform)
    window = KEYED_PARTS if protection == "levelled" else "all"
    options = {"decrypt": decrypt, "ad_bytes": 3, "message_bytes": 19, "all_rules": True}
    assert masking.verify(capture.single_step(simulator, window=window, **options)).verdict == "proved"


def test_a_levelled_build_leaks_between_its_keyed_parts():
    simulator = bench("masked", LEVELLED)
    sources = [capture.campaign(simulator, n=500, window=window, seed=1) for window in ("all", KEYED_PARTS)]
    assert [analysis.tvla(source).leak for source in sources] == [True, False]


#: Opens an empty message whose tag is zero, in shares.
CALLER = """
    #include "NAME.h"
    void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random) {
        NAME_key schedule;
        NAME_call call;
        NAME_set_key(&schedule, key, 0);
        call.nonce = input, call.random = (const uint32_t *)random, call.message_bytes = call.ad_bytes = 0;
        call.input[0] = call.input[1] = random + 76, call.output[0] = call.output[1] = output;
        NAME_open(&schedule, &call);
    }
"""


@pytest.mark.catalogue
@pytest.mark.parametrize("unmasks", [False, True])
def test_unmasking_a_word_of_the_right_tag_would_be_caught(unmasks, tmp_path, source):
    header, mode, assembly = firmware.export(ASCON, tmp_path / "lib", variant="masked")
    if unmasks:
        comparison = f"return {header.stem}_same_tag("
        mode.write_text(mode.read_text().replace(comparison, f"c->y[0][0] ^= c->y[1][0]; {comparison}"))
    files = [source(CALLER.replace("NAME", header.stem)), mode, assembly]
    image = firmware.build(
        files, include_dirs=header.parent, shares=2, random_bytes=92, defines="MASKLAB_MARKS"
    )
    result = masking.verify(capture.single_step(capture.Simulator(image)))
    assert (result.verdict == "proved") is not unmasks, result.summary


@pytest.mark.parametrize("decrypt", [slow_unless(False, False), True])
@pytest.mark.parametrize("variant", [slow_unless(variant == "masked", variant) for variant in MASKED])
def test_masked_builds_are_clean_and_leak_with_the_masks_off(variant, decrypt):
    sources = capture.campaign(bench(variant), n=1000, window="all", decrypt=decrypt, seed=1)
    result = analysis.tvla(sources)
    assert (result.leak, result.control) == (False, True)


@pytest.mark.parametrize("variant", ["portable", "interleaved"])
def test_unmasked_builds_leak_in_every_round(variant):
    result = analysis.tvla(capture.record(bench(variant), plan="fixed-vs-random", n=300, seed=1))
    assert {number for finding in result.findings for number in finding.rounds} == set(range(1, 13))


@builds("interleaved")
def test_it_runs_in_constant_time(variant, settings):
    assert dudect.check(bench(variant, settings), seed=1).leak is False


def attacked(variant, n, seed, **options):
    key = random_rows(seed, 16).tobytes()
    return key, capture.record(bench(variant), n=n, key=key, seed=seed, window="rounds:1-3", **options)


@pytest.mark.parametrize("seeds", [range(2), slow_unless(False, range(2, 20))], ids=["2", "18"])
def test_cpa_finds_the_key(seeds):
    for seed in seeds:
        key, traces = attacked("interleaved", 2000, seed)
        result = analysis.cpa(traces)
        assert (result.key, result.confirmed) == (key, True)


@pytest.mark.catalogue
def test_masks_stop_cpa_and_switching_them_off_brings_it_back():
    assert analysis.cpa(attacked("masked", 4000, 1)[1]).confirmed is False
    assert analysis.cpa(attacked("masked", 4000, 1, masks_off=True)[1]).confirmed is True


def modelled_leaks(cipher, key, nonces, shares):
    """The weight of each byte of each share of the state after round 1, with a little noise."""
    dice, cipher = np.random.default_rng(1), ciphers.get(cipher)
    state = replace(cipher.permutation, rounds=1).permute(cipher.first_call(key, nonces, b"", b"")[1])
    masks = dice.integers(0, 256, state.shape, np.uint8)
    parts = np.stack([state ^ masks, masks], axis=2).reshape(len(state), -1) if shares == 2 else state
    weights = np.unpackbits(parts[..., None], axis=2).sum(axis=2)
    return weights + dice.normal(0, 0.5, weights.shape)


@pytest.mark.parametrize("cipher", [ASCON, "ascon-128"])
def test_cpa_needs_only_nonces_and_knows_each_version(cipher):
    key, nonces = random_rows(1, 16).tobytes(), random_rows(2, 1000, 16)
    traces = open_traces(modelled_leaks(cipher, key, nonces, shares=1), inputs=nonces)
    result = analysis.cpa(traces, cipher=cipher)
    assert (result.key, result.recovered, result.confirmed) == (key, True, None)


def test_two_shares_take_a_second_order():
    key, nonces = random_rows(1, 16).tobytes(), random_rows(2, 8000, 16)
    traces = open_traces(modelled_leaks(ASCON, key, nonces, shares=2), inputs=nonces)
    assert not analysis.cpa(traces, cipher=ASCON).recovered
    assert analysis.cpa(traces, cipher=ASCON, order=2, distance=1).key == key


@pytest.mark.parametrize("varying_bytes", [16, 8, 2])
def test_a_key_is_not_invented_where_only_the_nonce_leaks(varying_bytes):
    nonces = random_rows(1, 3000, 16) * (np.arange(16) < varying_bytes).astype(np.uint8)
    traces = np.unpackbits(nonces, axis=1) + np.random.default_rng(2).normal(0, 0.3, (3000, 128))
    result = analysis.cpa(open_traces(traces, inputs=nonces), cipher=ASCON)
    assert not result.recovered
    assert ("version 1.2" if varying_bytes == 16 else "vary freely") in result.summary


def test_a_window_that_ends_too_early_is_named():
    result = analysis.cpa(capture.record(bench("interleaved"), n=500, window="rounds:1-1", seed=1))
    assert not result.recovered and "rounds:1-2" in result.summary


@pytest.mark.catalogue
def test_templates_find_the_key_from_fewer_traces():
    key, traces = attacked("interleaved", 500, 1)
    profile = capture.record(
        bench("interleaved"), plan="fixed-vs-random-key", n=20_000, window="rounds:1-3", seed=2
    )
    assert analysis.template(traces, profile=profile).key == key
