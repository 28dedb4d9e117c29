"""What code makes public on purpose is left out of a test, and nothing else is."""

import pytest
from described_code import X, build, lines, tvla

from masklab import analysis, capture
from masklab.firmware import Output, Public, Secret, Xor

TWO = Secret("x", "uint32", 2, Xor(2))
OPEN_FIRST = "y[0] = x[0] ^ x[2];"


@pytest.mark.parametrize("public", [True, False])
def test_a_public_output_may_be_unmasked(source, public):
    result = tvla(
        build(source, "words y, words x", OPEN_FIRST, [Output("y", "uint32", 1, public=public), TWO])
    )
    assert result.leak is not public


@pytest.mark.parametrize(
    "flaw",
    [
        "sink = x[1] ^ x[3];",
        "sink = KEEP(y[0] ^ x[1]) ^ x[3];",
        "sink = KEEP(x[1] & 1) ^ KEEP(x[3] & 1) ^ y[0];",
    ],
)
def test_a_public_output_hides_no_other_secret(source, flaw):
    arguments = [Output("y", "uint32", 1, public=True), TWO]
    result = tvla(build(source, "words y, words x", f"{OPEN_FIRST}\n{flaw}", arguments))
    assert result.leak and lines(result) == {9}


@pytest.mark.parametrize(("tested", "leak"), [("y[0]", False), ("x[1] ^ x[3]", True)])
def test_the_zero_flag_of_a_public_word_is_public(source, tested, leak):
    """The flag of a secret word is left in, even between those of public ones."""
    test = '__asm__ volatile("tst %0, #7; cmp %0, %0; tst %0, #12; tst %1, #3" :: "r"(y[0]), "r"({}) : "cc");'
    body = f"{OPEN_FIRST}\n{test.format(tested)}"
    image = build(source, "words y, words x", body, [Output("y", "uint32", 1, public=True), TWO])
    result = tvla(image, model="pipeline")
    assert result.leak is leak
    assert any("flags" in each.effects for each in result.findings) is leak


@pytest.mark.parametrize(("other", "leak"), [("p", True), ("rng()", False)])
@pytest.mark.parametrize("summed", [False, True])
def test_a_value_that_is_declared_public_is_no_mask(source, other, leak, summed):
    body = f"uint32_t p = x[0] ^ x[2]; MASKLAB_PUBLIC(p); sink = p * p;\nsink = KEEP(x[1] ^ {other}) ^ x[3];"
    result = tvla(build(source, "words x", body, [TWO]), summed=summed)
    assert result.leak is leak and lines(result) <= {9}


#: Two bits of a masked difference are compared with zero: a masked AND of their complements.
COMPARE = """uint32_t a0 = KEEP(~x[0] & 1), a1 = KEEP(x[2] & 1), b0 = KEEP(~x[1] & 1), b1 = KEEP(x[3] & 1);
uint32_t r = rng() & 1, low = KEEP(KEEP(r ^ KEEP(a0 & b0)) ^ KEEP(a0 & b1));
uint32_t equal = low ^ KEEP(KEEP(r ^ KEEP(a1 & b0)) ^ KEEP(a1 & b1)); MASKLAB_PUBLIC(equal); sink = equal;
"""


@pytest.mark.parametrize(("part", "leak"), [("", False), ("sink = a0 ^ a1;", True)])
def test_the_verdict_on_a_part_of_a_comparison_is_not_public(source, part, leak):
    result = tvla(build(source, "words x", COMPARE + part, [TWO]))
    assert result.leak is leak and lines(result) <= {11}


def test_a_secret_that_a_public_input_would_reveal_in_an_output_is_the_users_choice(source):
    arguments = [Output("y", "uint32", 1, public=True), X, Public("p", "uint32")]
    image = build(source, "words y, words x, uint32_t p", "y[0] = KEEP(x[0] ^ p) ^ x[1];", arguments)
    result = tvla(image)
    assert result.leak is not True and any("left out" in note for note in result.notes)


def test_stored_traces_say_that_they_show_public_values(source, tmp_path):
    image = build(source, "words y, words x", OPEN_FIRST, [Output("y", "uint32", 1, public=True), TWO])
    bench = capture.Simulator(image, model="value")
    result = analysis.tvla(
        capture.record(bench, plan="fixed-vs-random", n=2000, seed=1, out=tmp_path / "set")
    )
    assert result.leak and any("public on purpose" in note for note in result.notes)


@pytest.mark.parametrize(("output", "leak"), [("x[0]", None), ("7", False)])
def test_a_long_call_may_not_publish_a_share_either(source, monkeypatch, output, leak):
    monkeypatch.setattr("masklab.capture.symbolic.long_calls._SHORT_CALL", 5)
    arguments = [Output("y", "uint32", 1, public=True), Secret("x", "uint32", 1, Xor(2))]
    image = build(source, "uint32_t *y, words x", f"*y = {output}; sink = x[0];", arguments)
    assert tvla(image, n=300).leak is leak


def test_a_public_nonce_that_meets_no_secret_is_no_mask(source):
    arguments = [Output("y", "uint32", 1, public=True), X]
    assert (
        tvla(build(source, "uint32_t *y, words x", "*y = rng(); sink = x[0] ^ rng();", arguments), n=300).leak
        is False
    )


@pytest.mark.parametrize(("rare", "leak"), [(0, None), (37, True)])
def test_a_follow_up_takes_only_public_values_that_can_be_drawn(source, rare, leak):
    p = Public("p", "uint32", draw=lambda rng, n: rng.integers(1, 40, (n, 1)))
    image = build(source, "words x, uint32_t p", f"sink = x[0]; if (p == {rare}) sink = x[0] ^ x[1];", [X, p])
    assert tvla(image, n=300).leak is leak
