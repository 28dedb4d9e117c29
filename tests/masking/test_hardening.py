"""The hardened ciphers: proofs, the disputed rules, and mutations on which `verify` and TVLA must agree."""

import random
import re

import pytest
from helpers import HARDENED, slow_unless

from masklab import analysis, capture, firmware, masking
from masklab.core.isa.cortex_m import ARMV7M

#: One cipher for each circuit. `make campaign-hardened` covers them all, in every combination.
PROVED = [
    ("giftb64", "masked", "speed", False, "maps"),
    ("gift64", "masked", "size", True, "wide-loads"),
    ("gift128", "masked", "speed", False, "wide-loads"),
    ("giftb128", "masked-strict", "speed", True, "uelmo"),
    ("gift-cofb", "masked", "speed", True, "maps"),
    ("aes128", "masked", "speed", False, "maps"),
    ("aes128", "masked", "size", False, "wide-loads"),
]


@pytest.mark.parametrize(
    ("cipher", "variant", "optimize", "decrypt", "rules"),
    [slow_unless(row[0] in ("gift64", "gift128"), *row) for row in PROVED],
)
def test_verify_proves_the_key_schedule_and_the_cipher(cipher, variant, optimize, decrypt, rules):
    image = firmware.build(cipher, variant=variant, optimize=optimize)
    bench = capture.Simulator(image, model="pipeline" if variant == "masked" else "strict", rules=rules)
    lengths = {"ad_bytes": 0, "message_bytes": 3} if image.layout.tag else {}
    result = masking.verify(capture.single_step(bench, window="all", decrypt=decrypt, **lengths))
    assert result.verdict == "proved" and result.cuts >= image.rounds // 2 and result.checked > 5000


@pytest.mark.catalogue
@pytest.mark.parametrize("rules", list(ARMV7M.rules)[1:])
@pytest.mark.parametrize("entry", HARDENED)
def test_clean_under_the_disputed_rules(entry, rules):
    image = firmware.build(entry.cipher, variant=entry.variant)
    bench = capture.Simulator(image, model=entry.passes[-1], rules=rules)
    sources = [
        capture.record(bench, plan=plan, n=1000, window="all", decrypt=decrypt, seed=1)
        for plan, decrypt in (("fixed-vs-random", False), ("fixed-vs-random-key", True))
    ]
    result = analysis.tvla(sources)
    assert (result.leak, result.control) == (False, True)


@pytest.mark.parametrize(
    ("rules", "code"),
    [("wide-loads", "eor.w r9, r6, r4; ldr.w r5, [r3]"), ("uelmo", "eor.w r9, r4, r6; movs r5, #0")],
)
def test_each_disputed_rule_has_code_that_leaks_only_under_it(rules, code, asm_target):
    image = asm_target(f"ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r7, [r3, #4]; {code}", shares=2)
    for tried in ARMV7M.rules:
        bench = capture.Simulator(image, rules=tried)
        assert analysis.tvla(capture.campaign(bench, n=1000, seed=1)).leak is (tried == rules)
        assert masking.verify(capture.single_step(bench)).leak is (tried == rules)


@pytest.mark.parametrize("cipher", ["giftb128", "aes128"])
def test_the_published_schemes_fail_within_a_hundred_traces(cipher):
    bench = capture.Simulator(firmware.build(cipher, variant="masked-paper"))
    assert analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=100, seed=1)).leak is True


CALLER = """
    #include <masklab.h>
    #include "NAME.h"
    static NAME_key schedule;
    void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
    {
        const uint32_t *words = (const uint32_t *)random;
        NAME_set_key(&schedule, key, words);
        NAME_encrypt(output, input, &schedule, words);
    }
"""
SWAPPABLE = r"(    (?:eor|and|orr)\.w +\w+), (\w+), (\w+)( +@.*)"


def mutate(lines, span, seed):
    """With an even seed a clear is removed, and with an odd one two operands are swapped."""
    pattern = SWAPPABLE if seed % 2 else r".*@ clear.*"
    at = random.Random(seed).choice([at for at in span if re.fullmatch(pattern, lines[at])])
    lines[at] = re.sub(pattern, r"\1, \3, \2\4" if seed % 2 else "", lines[at])


def both_verdicts(image):
    bench = capture.Simulator(image)
    exact = masking.verify(capture.single_step(bench))
    tested = analysis.tvla(capture.campaign(bench, n=3000, seed=1))
    assert exact.leak is tested.leak is not None
    if len(exact.findings) < 20:
        assert {flaw.instruction.address for flaw in exact.findings} == {f.address for f in tested.findings}
    return exact.leak


@pytest.mark.catalogue
def test_verify_and_tvla_agree_on_mutations_of_masked_gift(tmp_path, source):
    header, code, assembly = firmware.export("giftb128", tmp_path / "out", variant="masked")
    caller, original = source(CALLER.replace("NAME", header.stem)), assembly.read_text().splitlines()
    start = original.index(f"{header.stem}_encipher:")
    rounds = [at for at, line in enumerate(original) if at > start and "MARK(ROUND)" in line]
    leaks = []
    for seed in range(16):
        lines, first = list(original), seed // 2
        mutate(lines, range(rounds[first], rounds[first + 3]), seed)
        lines[0], lines[rounds[first]], lines[rounds[first + 5]] = (
            "#include <masklab.h>",
            "MASKLAB_BEGIN",
            "MASKLAB_END",
        )
        assembly.write_text("\n".join([*lines, ""]))
        leaks.append(
            both_verdicts(firmware.build([caller, code, assembly], include_dirs=header.parent, shares=2))
        )
    assert sum(leaks[::2]) >= 6 and sum(leaks[1::2]) >= 2 and not all(leaks)


@pytest.mark.catalogue
def test_verify_and_tvla_agree_on_mutations_of_the_masked_aes_sbox(source):
    from masklab.masking.ciphers.aes.sbox import sub_bytes
    from masklab.masking.ciphers.aes.sbox_orders import ORDERS

    assembly = masking.compile_circuit(
        lambda c: c.output(*sub_bytes(c, c.input(8), ORDERS["shared"])), gadget="fresh-toffoli"
    )
    sizes = {"input_bytes": 32, "output_bytes": 32, "key_bytes": 0, "random_bytes": 128}
    leaks = []
    for seed in [None, *range(12)]:
        lines = assembly.text.splitlines()
        if seed is not None:
            mutate(lines, range(len(lines)), seed)
        leaks.append(
            both_verdicts(firmware.build(source("\n".join([*lines, ""]), "sbox.S"), shares=2, **sizes))
        )
    assert not leaks[0] and sum(leaks) >= 3


@pytest.mark.parametrize(("gadget", "random_words"), [("isw", 4 * 28), ("bdlcu", 0)])
@pytest.mark.catalogue
def test_a_built_in_cipher_takes_another_gadget(gadget, random_words):
    image = firmware.build("giftb64", variant="masked", optimize="size", settings={"gadget": gadget})
    assert image.layout.random == 4 * random_words + 8
    result = analysis.tvla(capture.campaign(capture.Simulator(image), n=2000, window="all", seed=1))
    assert (result.leak, result.control) == (False, True)
