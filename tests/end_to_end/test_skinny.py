"""Skinny-128: the reference, the generated code, its masking and the attack on it."""

import os
from functools import cache
from itertools import product

import numpy as np
import pytest
from helpers import random_rows, slow_unless

from masklab import analysis, capture, firmware, masking
from masklab.analysis.attacks.attack_point import AttackPoint
from masklab.analysis.detection.intermediates import Intermediate, Labeller
from masklab.capture.cost.cycles import costs
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.ciphers.known_answers import KNOWN_ANSWERS
from masklab.core.ciphers.skinny import SBOX
from masklab.core.isa.cortex_m import ARMV7M
from masklab.masking.ciphers.skinny import mix_steps
from masklab.masking.ciphers.skinny_layout import PERIOD, BitPositions

#: The designers' tweakey, plaintext and ciphertext.
VECTORS = {name: known[1:4] for name, known in KNOWN_ANSWERS.items() if name.startswith("skinny")}
SMALL, MEDIUM, LARGE = VECTORS
#: Table 5 of "Fixslicing AES-like Ciphers": cycles per block on a Cortex-M3, for one block and for two.
PAPER = {SMALL: (3055, 1862), MEDIUM: (3639, 2214), LARGE: (4223, 2566)}
KEY = bytes.fromhex(VECTORS[SMALL][0])
GOALS = ("speed", "size")
#: The builds whose cycles the everyday tests count.
QUICK = [(SMALL, 1, "speed"), (SMALL, 2, "size")]


@cache
def bench(name, variant="fixsliced", optimize="size", platform="cortex-m3", blocks=None, **leakage):
    settings = {} if blocks is None else {"blocks": str(blocks)}
    image = firmware.build(name, variant=variant, optimize=optimize, platform=platform, settings=settings)
    return capture.Simulator(image, **leakage)


def assert_passes_the_vector(simulator):
    key, plain, sealed = map(bytes.fromhex, VECTORS[simulator.image.cipher])
    assert simulator.run(key, plain).output == sealed
    assert simulator.run(key, sealed, decrypt=True).output == plain


@pytest.mark.parametrize("name", VECTORS)
def test_the_reference_passes_the_vectors(name):
    cipher, (key, plain, sealed) = ciphers.get(name), map(bytes.fromhex, VECTORS[name])
    assert cipher.encrypt(key, plain).tobytes() == sealed and cipher.decrypt(key, sealed).tobytes() == plain
    with pytest.raises(MasklabError, match=f"needs {len(key)} bytes"):
        cipher.encrypt(key[1:], plain)


@pytest.mark.parametrize("name", VECTORS)
def test_intermediates_lead_from_the_plaintext_to_the_ciphertext(name):
    cipher, (key, plain, sealed) = ciphers.get(name), map(bytes.fromhex, VECTORS[name])
    values = cipher.intermediates(key, plain)
    assert values["sbox_input"][0].tobytes() == plain and values["round_output"][-1].tobytes() == sealed
    assert (values["sbox_input"][1:] == values["round_output"][:-1]).all()
    assert SBOX[:4].tobytes().hex() == "654c6a42"
    assert (values["sbox_output"] == SBOX[values["sbox_input"]]).all()
    constants = values["sbox_output"] ^ values["round_key"] ^ values["keyed"]
    assert constants[4].tobytes().hex() == "0f000000010000000200000000000000"
    assert cipher.decrypt(key, values["round_output"][6], 7).tobytes() == plain


def test_specific_tests_can_name_an_intermediate():
    source = capture.record(bench(SMALL), n=20, key=KEY, window="rounds:1-1", seed=1)
    batch = source.read()
    keyed = Labeller(source, Intermediate("keyed", 1, cell=1)).values(batch)
    assert (keyed[:, 0] == SBOX[batch.inputs[:, 1]] ^ KEY[1]).all()


@pytest.mark.parametrize("inverse", [False, True])
def test_mix_columns_takes_ten_rotations_in_four_rounds(inverse):
    layout, rotations = BitPositions.first(2), 0
    for _ in range(PERIOD):
        rotations += sum(map(len, mix_steps(layout.shifted(), inverse)))
        layout = layout.following()
    assert rotations == 10


@pytest.mark.parametrize(
    ("name", "blocks", "optimize"),
    [slow_unless(case in QUICK, *case) for case in product(VECTORS, (1, 2), GOALS)],
)
def test_fixsliced_is_right_and_beats_the_paper(name, blocks, optimize):
    simulator = bench(name, optimize=optimize, blocks=blocks)
    assert_passes_the_vector(simulator)
    row = next(row for row in costs(simulator.image) if row.operation == "encrypt")
    assert (row.blocks, row.paper_cycles) == (blocks, PAPER[name][blocks - 1])
    assert row.cycles <= 0.95 * row.paper_cycles


@pytest.mark.parametrize(
    ("name", "platform", "blocks"),
    [(MEDIUM, "cortex-m0", 2), (LARGE, "cortex-m0", 1), (LARGE, "CW308_NEORV32", 1)],
)
def test_fixsliced_on_other_processors(name, platform, blocks):
    assert_passes_the_vector(bench(name, platform=platform, blocks=blocks))


TWO_BLOCKS = """
    #include <masklab.h>
    #include "NAME.h"
    static NAME_key schedule;
    void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
    {
        (void)random;
        NAME_set_key(&schedule, key);
        NAME_encrypt(output, input, &schedule);
        NAME_decrypt(output + 32, input, &schedule);
    }
"""


def test_exported_code_takes_two_different_blocks(tmp_path, source):
    header, *files = firmware.export(
        SMALL, tmp_path / "out", variant="fixsliced", optimize="size", settings={"blocks": "2"}
    )
    caller = source(TWO_BLOCKS.replace("NAME", header.stem))
    image = firmware.build([caller, *files], include_dirs=header.parent, input_bytes=32, output_bytes=64)
    cipher, blocks = ciphers.get(SMALL), random_rows(1, 2, 16)
    expected = cipher.encrypt(KEY, blocks).tobytes() + cipher.decrypt(KEY, blocks).tobytes()
    assert capture.Simulator(image).run(KEY, blocks.tobytes()).output == expected


def test_there_are_one_or_two_blocks():
    with pytest.raises(MasklabError, match="blocks"):
        bench(SMALL, blocks=3)


def test_masked_is_right_and_takes_no_randomness():
    assert_passes_the_vector(simulator := bench(SMALL, "masked"))
    assert simulator.image.layout.random == 0


@pytest.mark.parametrize("decrypt", [False, True])
def test_masked_is_clean(decrypt):
    sources = capture.campaign(bench(SMALL, "masked"), n=1000, window="all", decrypt=decrypt, seed=1)
    result = analysis.tvla(sources)
    assert (result.leak, result.control) == (False, True)


@pytest.mark.catalogue
def test_verify_proves_a_period_of_masked_but_only_under_its_own_model():
    verdicts = [
        masking.verify(capture.single_step(bench(SMALL, "masked", model=model), window="rounds:1-5")).verdict
        for model in ("pipeline", "strict")
    ]
    assert verdicts == ["proved", "counterexample"]


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("name", VECTORS)
def test_round_keys_lead_back_to_the_tweakey(name, last):
    target = AttackPoint.of(cipher := ciphers.get(name), last)
    key, blocks = random_rows(1, cipher.key_bytes), random_rows(2, 20, 16)
    found = target.round_keys(key.tobytes())
    assert (target.master_keys(np.frombuffer(b"".join(found), np.uint8)[None]) == key).all()
    values = cipher.intermediates(key, blocks)["sbox_output" if last else "sbox_input"]
    known = cipher.encrypt(key, blocks) if last else blocks
    for stage, number in enumerate(target.rounds):
        cells = target.before_key(known, found[:stage]) ^ np.frombuffer(found[stage], np.uint8)
        assert (cells == values[number - 1, :, target.cells]).all()


@pytest.mark.parametrize(
    ("name", "blocks", "round", "window"),
    [(SMALL, 1, "first", "cipher"), (SMALL, 2, "last", "rounds:37-40"), (MEDIUM, 1, "first", "rounds:1-6")],
)
def test_cpa_recovers_the_whole_tweakey(name, blocks, round, window):
    key = bytes.fromhex(VECTORS[name][0])
    source = capture.record(bench(name, blocks=blocks), n=2000, key=key, window=window, seed=1)
    result = analysis.cpa(source, round=round)
    assert (result.key, result.confirmed) == (key, True)


def test_without_outputs_only_a_later_round_vouches_for_the_key():
    def attack(window):
        batch = capture.record(bench(SMALL), n=3000, key=KEY, window=window, seed=1).read()
        return analysis.cpa(open_traces(batch.traces, inputs=batch.inputs), cipher=SMALL, hypothesis="bits")

    long, short = attack("rounds:1-11"), attack("rounds:1-4")
    assert (long.key, long.recovered, long.confirmed) == (KEY, True, None)
    assert (short.key, short.recovered) == (KEY, False)


@pytest.mark.campaign
def test_only_second_order_cpa_breaks_masked():
    source = capture.record(bench(SMALL, "masked"), n=100_000, key=KEY, window="rounds:2-3", seed=1)
    assert analysis.cpa(source, order=2, distance=8).key == KEY
    assert analysis.cpa(source).confirmed is False


MODELS = {"masked": "pipeline", "masked-strict": "strict"}
RULES = [*(("cortex-m3", rules) for rules in ARMV7M.rules), ("cortex-m0", None)]


def hardened(name, variant, optimize, platform, rules=None):
    chosen = {"rules": rules} if rules else {}
    return bench(name, variant, optimize, platform, model=MODELS[variant], **chosen)


@pytest.mark.exhaustive
def test_the_longest_schedule_does_not_delay_the_verifiers_cuts_past_its_limit():
    simulator = hardened("skinny-128-384", "masked-strict", "speed", "cortex-m3")
    assert masking.verify(capture.single_step(simulator, window="all")).verdict == "proved"


@pytest.mark.campaign
@pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])
@pytest.mark.parametrize(("platform", "rules"), RULES)
@pytest.mark.parametrize(("name", "variant", "optimize"), list(product(VECTORS, MODELS, GOALS)))
def test_every_hardened_build_is_proved(name, variant, optimize, platform, rules, decrypt):
    assert_passes_the_vector(simulator := hardened(name, variant, optimize, platform, rules))
    assert masking.verify(capture.single_step(simulator, window="all", decrypt=decrypt)).verdict == "proved"


@pytest.mark.campaign
@pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])
@pytest.mark.parametrize("platform", ["cortex-m3", "cortex-m0"])
@pytest.mark.parametrize(("name", "variant"), list(product(VECTORS, MODELS)))
def test_every_hardened_cipher_is_clean(name, variant, platform, decrypt):
    count, simulator = os.environ.get("MASKLAB_TRACES", "1M"), hardened(name, variant, "speed", platform)
    result = analysis.tvla(capture.campaign(simulator, n=count, window="all", decrypt=decrypt, seed=1))
    print(f"\n{result.title} {decrypt=}: max |t| {result.max_t:.2f} of {result.tests:,} tests.")
    assert (result.leak, result.control) == (False, True)
