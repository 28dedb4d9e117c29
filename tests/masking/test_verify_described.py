"""`verify` on described functions. Each sound function has a twin with one flaw."""

import json

import pytest
from described_code import build, tvla

from masklab import capture, masking
from masklab.core import MasklabError
from masklab.core.ciphers.aes import SBOX
from masklab.firmware import Add, Output, Public, Random, Secret, Sharing, Xor

SBOX_IN_C = f"static const uint8_t sbox[256] = {{{', '.join(map(str, SBOX))}}};"


def verify(image, model="pipeline"):
    return masking.verify(capture.single_step(capture.Simulator(image, model=model)))


def verdicts(source, parameters, body, flaws, arguments, model="value", before="", **options):
    """The answer for each of `flaws`, put in place of FLAW."""
    images = (
        build(source, parameters, body.replace("FLAW", flaw), arguments, before, **options) for flaw in flaws
    )
    return [verify(image, model).leak for image in images]


@pytest.mark.parametrize("shares", [2, 3, 8])
def test_all_shares_but_one_may_be_joined(source, shares):
    body = "uint32_t sum = 0; for (int i = 0; i < FLAW; i++) sum ^= x[i]; sink = sum;"
    x = Secret("x", "uint32", 1, Xor(shares))
    assert verdicts(source, "words x", body, [str(shares - 1), str(shares)], [x]) == [False, True]


@pytest.mark.parametrize(
    ("kind", "sharing", "apart", "joined"),
    [
        ("uint32", Xor(2, interleaved=True), "x[0] ^ x[3]", "x[2] ^ x[3]"),
        ("uint32", Xor(2, rotate=5), "(x[0] ^ x[2]) & 1", "(x[0] ^ x[2] >> 27) & 1"),
        ("uint8", Xor(2, rotate=-3), "(x[1] ^ x[3]) & 1", "(x[1] ^ x[3] >> 3) & 1"),
        ("uint64", Xor(2, rotate=7), "(x[0] ^ x[2] >> 25) & 1", "(x[0] ^ x[2] >> 57) & 1"),
        ("uint16", Add(2), "x[0] + x[3]", "x[0] + x[2]"),
        ("uint32", Add(3), "x[0] + x[2] + x[5]", "x[0] + x[2] + x[4]"),
        ("uint64", Add(2), "(x[0] + x[3]) >> 32", "(x[0] + x[2]) >> 63"),
        ("int16", Add(2, modulus=3329), "x[0] * x[3]", "x[1] ^ x[3]"),
        ("int32", Add(2, modulus=8380417), "x[0] - x[3]", "x[0] + x[2]"),
    ],
)
def test_each_layout_is_joined_as_it_is_stored(source, kind, sharing, apart, joined):
    x = Secret("x", kind, 2, sharing)
    assert verdicts(source, f"const {kind}_t *x", "sink = FLAW;", [apart, joined], [x]) == [False, True]


def test_the_word_rule_takes_a_fresh_mask_of_the_same_width(source):
    body = "sink = KEEP(KEEP(x[0] + (FLAW)) + x[1]) * 5;"
    x = Secret("x", "uint32", 1, Add(2))
    flaws = ["rng()", "rng() >> 1", "rng() << 1"]
    assert verdicts(source, "words x", body + "rng();", flaws, [x]) == [False, True, True]


def test_a_mask_that_is_drawn_once_hides_one_word(source):
    body = "uint32_t m = rng(), a = KEEP(KEEP(x[0] ^ m) ^ x[1]); sink = a ^ FLAW;"
    x = Secret("x", "uint32", 1, Xor(2))
    for platform in ("CWLITEARM", "CW305_IBEX"):
        assert verdicts(source, "words x", body, ["rng()", "KEEP(m)"], [x], platform=platform) == [
            False,
            True,
        ]


def test_the_generator_of_the_chip_is_a_mask_and_no_public_value(source):
    draw = "*(volatile uint32_t *)0x50060808"
    body = f"uint32_t m = {draw}; sink = KEEP(KEEP(x[0] ^ m) ^ x[1]) ^ FLAW;"
    x = Secret("x", "uint32", 1, Xor(2))
    assert verdicts(source, "words x", body, [draw, "KEEP(m)"], [x], platform="CW308_STM32F4") == [
        False,
        True,
    ]


def test_a_leak_of_one_rare_secret_is_found_with_that_secret(source):
    table = "static const uint8_t is_rare[4096] = {[0x5a7] = 1};"
    body = "sink = is_rare[(x[0] + x[1]) & 0xfff];"
    image = build(source, "words x", body, [Secret("x", "uint32", 1, Add(2, modulus=4096))], table)
    (flaw,) = (flaw for flaw in verify(image, "value").findings if flaw.instruction.text.startswith("ldrb"))
    assert sorted(flaw.chances) == [0, 1] and flaw.inputs[flaw.chances.index(1)] == {"x": "a7050000"}


def test_a_sampled_counterexample_says_so(source):
    x = Secret("x", "int32", 1, Add(2, modulus=8380417))
    (flaw,) = verify(build(source, "words x", "sink = x[0] + x[1];", [x]), "value").findings
    assert flaw.samples and flaw.chances[1] - flaw.chances[0] > 0.4


def test_a_public_value_is_no_mask(source):
    arguments = [Secret("x", "uint32", 1, Xor(2)), Public("p", "uint32"), Random("g", "uint32")]
    body = "sink = KEEP(x[0] ^ FLAW) ^ x[1]; sink = x[0] * p;"
    assert verdicts(source, "words x, uint32_t p, uint32_t g", body, ["g", "p"], arguments) == [False, True]
    image = build(source, "words x, uint32_t p, uint32_t g", body.replace("FLAW", "p"), arguments)
    one, other = verify(image, "value").findings[0].inputs
    assert one["p"] == other["p"] and one["x"] != other["x"]


@pytest.mark.parametrize(("lowest_bit", "leak"), [(1, None), (0, True)])
def test_a_counterexample_has_public_values_that_can_be_drawn(source, lowest_bit, leak):
    """An odd multiple of a uniform word is uniform."""
    p = Public("p", "uint32", draw=lambda rng, n: 2 * rng.integers(99, size=(n, 1)) + lowest_bit)
    body = "sink = KEEP(x[0] ^ KEEP(rng() * p)) ^ x[1];"
    assert verdicts(source, "words x, uint32_t p", body, [""], [Secret("x", "uint32", 1, Xor(2)), p]) == [
        leak
    ]


@pytest.mark.parametrize("enabling", ["p", "~p"])
def test_a_leak_that_one_public_value_hides_is_shown_with_another(source, enabling):
    arguments = [Secret("x", "uint32", 1, Xor(2)), Public("p", "uint32", below=2)]
    body = f"uint32_t on = KEEP({enabling} & 1); sink = KEEP(x[0] & on) ^ KEEP(x[1] & on);"
    (flaw,) = verify(build(source, "words x, uint32_t p", body, arguments), "value").findings
    assert {inputs["p"] for inputs in flaw.inputs} == {"01000000" if enabling == "p" else "00000000"}


@pytest.mark.parametrize("model", ["value", "pipeline"])
def test_a_public_output_may_be_unmasked_and_nothing_else(source, model):
    body = "*y = x[0] ^ x[2]; FLAW"
    x, parameters = Secret("x", "uint32", 2, Xor(2)), "uint32_t *y, words x"
    flaws = ["", "sink = x[1] ^ x[3];"]
    assert verdicts(source, parameters, body, flaws, [Output("y", "uint32", 1, public=True), x], model) == [
        False,
        True,
    ]
    assert verdicts(source, parameters, body, [""], [Output("y", "uint32", 1), x], model) == [True]


@pytest.mark.parametrize(
    "body",
    [
        "*y = x[0]; sink = x[1];",
        "uint32_t share = x[0]; MASKLAB_PUBLIC(share); sink = x[1];",
        "uint32_t r = rng(); *y = r; sink = KEEP(x[0] ^ r) ^ x[1]; sink = 0; rng();",
        "uint32_t r = rng(); *y = x[0] ^ r; sink = x[1] ^ r;",
        "uint32_t r; do r = rng(); while (r >> 31); *y = KEEP(x[0] ^ r) ^ x[1]; sink = r;",
    ],
)
def test_a_public_share_never_excuses_its_secret(source, body):
    arguments = [Output("y", "uint32", 1, public=True), Secret("x", "uint32", 1, Xor(2))]
    image = build(source, "uint32_t *y, words x", body, arguments)
    assert verify(image, "value").leak is None and tvla(image, n=300).leak is not False


def test_a_public_output_that_tells_of_a_mask_is_never_proved(source):
    arguments = [Output("y", "uint32", 1, public=True), Secret("x", "uint32", 1, Xor(2))]
    body = "sink = x[0]; *y = FLAW;"
    assert verdicts(source, "uint32_t *y, words x", body, ["7", "x[1]", "x[1] * x[1]"], arguments) == [
        False,
        None,
        None,
    ]


TABLES = {
    "read": "for (int i = 0; i < 256; i++) table[i] = sbox[i ^ m] ^ n;",
    "written": "for (int i = 0; i < 256; i++) table[i ^ m] = sbox[i] ^ n;",
}


@pytest.mark.parametrize("filling", ["read", pytest.param("written", marks=pytest.mark.catalogue)])
def test_a_masked_table_is_looked_up_twice(source, filling):
    body = f"""volatile uint8_t table[256]; uint8_t m = g, n = FLAW; {TABLES[filling]}
        uint8_t once = table[(uint8_t)(KEEP(x[0] ^ m) ^ x[1])];
        y[0] = table[(uint8_t)(KEEP(once ^ m) ^ n)]; y[1] = n;"""
    arguments = [Output("y", "uint8", 1, Xor(2)), Secret("x", "uint8", 1, Xor(2)), Random("g", "uint32")]
    parameters = "uint8_t *y, const uint8_t *x, uint32_t g"
    options = {"before": SBOX_IN_C, "reference": lambda x: SBOX[SBOX[x]]}
    assert verdicts(source, parameters, body, ["g >> 8", "g >> 8 & 127"], arguments, **options) == [
        False,
        True,
    ]


def test_a_table_converts_arithmetic_shares(source):
    """The table of Coron and Tchulkine (CHES 2003), for four bits."""
    body = """volatile uint32_t table[16]; uint32_t r = g & 15;
        for (uint32_t a = 0; a < 16; a++) table[a] = ((a + r) & 15) ^ r;
        uint32_t a = KEEP(KEEP(x[0] - FLAW) << 28) + KEEP(x[1] << 28);
        sink = table[a >> 28];"""
    arguments = [Secret("x", "uint32", 1, Add(2, modulus=16)), Random("g", "uint32")]
    assert verdicts(source, "words x, uint32_t g", body, ["r", "(r & 7)"], arguments) == [False, True]


def test_a_sharing_of_the_users_is_unknown(source):
    sharing = Sharing(2, lambda values, rng: values.repeat(2, axis=1), lambda stored: stored[:, :1])
    result = verify(build(source, "words x", "sink = x[0];", [Secret("x", "uint32", 1, sharing)]))
    assert result.leak is None and "the algebra of the sharing of x" in result.summary


def test_every_leak_is_listed_with_its_cause(source):
    body = "\n".join(f"sink = x[{i}] ^ x[{i + 30}];" for i in range(30))
    result = verify(build(source, "words x", body, [Secret("x", "uint32", 30, Xor(2))]), "value")
    assert [flaw.instruction.line for flaw in result.findings] == list(range(8, 38))
    assert {
        (cause.effect, cause.instruction.function) for flaw in result.findings for cause in flaw.causes
    } == {("value", "f")}


def test_all_findings_goes_past_the_limit(source, monkeypatch):
    monkeypatch.setattr("masklab.masking.proof.inquiry.MAX_FLAWS", 3)
    body = "\n".join(f"sink = x[{i}] ^ x[{i + 5}];" for i in range(5))
    bench = capture.Simulator(
        build(source, "words x", body, [Secret("x", "uint32", 5, Xor(2))]), model="value"
    )
    some, every = (
        masking.verify(capture.single_step(bench), all_findings=wanted) for wanted in (False, True)
    )
    assert "at least 3 instructions" in some.summary and "leaks in 5 instructions" in every.summary


def test_a_baseline_accepts_only_what_it_holds(source, tmp_path):
    x = Secret("x", "uint32", 2, Xor(2))
    leak, other, undecided = "sink = x[0] ^ x[2];", "sink = x[1] ^ x[3];", "if (x[1] & 1) sink = 0;"

    def result(body, model="value", **options):
        bench = capture.Simulator(build(source, "words x", body, [x]), model=model)
        return masking.verify(capture.single_step(bench), **options)

    path = tmp_path / "known.json"
    path.write_text(json.dumps(result(leak).to_dict()))
    moved = result(f"sink = 1;\n{leak}", baseline=path)
    assert (moved.leak, moved.verdict, len(moved.known), moved.findings) == (False, "known", 1, ())
    assert [flaw.instruction.line for flaw in result(f"{leak}\n{other}", baseline=path).findings] == [9]
    assert result(f"{leak}\n{undecided}", baseline=path).leak is None
    with pytest.raises(MasklabError, match="of another check"):
        result(leak, "pipeline", baseline=path)
