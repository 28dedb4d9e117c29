"""Modelled costs. The cycle model is exact, so these are counts and not timings."""

from functools import cache

import pytest
from helpers import ENTRIES, sampled

from masklab import capture, firmware

GOALS = [
    ("giftb64", "fixsliced", 360),
    ("gift64", "fixsliced", 400),
    ("giftb128", "fixsliced", 1020),
    ("gift128", "fixsliced", 1170),
    ("gift-cofb", "fixsliced", 70 * 16),
    ("aes128", "fixsliced", 1150),
    ("aes256", "fixsliced", 1600),
    ("giftb128", "masked-paper", 2600),
    ("aes128", "masked-paper", 2800),
    ("giftb64", "masked", 911),
    ("giftb128", "masked", 2815),
    ("gift-cofb", "masked", 2886),
    ("aes128", "masked", 5500),
    ("giftb128", "masked-strict", 3550),
]
GENERATED = [entry for entry in ENTRIES if not entry.values[0].sources]
IN_THE_PAPERS = [entry for entry in GENERATED if entry.values[0].variant not in ("masked", "masked-strict")]


@cache
def costs(cipher, variant, **options):
    return {row.operation: row for row in capture.costs(firmware.build(cipher, variant=variant, **options))}


@pytest.mark.parametrize(("cipher", "variant", "most"), GOALS)
@pytest.mark.catalogue
def test_cycle_goals(cipher, variant, most):
    assert costs(cipher, variant)["encrypt"].cycles <= most


@pytest.mark.catalogue
def test_masked_cofb_beats_the_paper_on_a_short_message():
    assert costs("gift-cofb", "masked")["encrypt"].short_cycles <= 10_978


def test_a_key_schedule_and_one_block():
    rows = costs("giftb128", "fixsliced")
    assert rows["key-schedule"].cycles + rows["encrypt"].cycles <= 2050


def check_against_the_paper(row):
    for ours in ("cycles", "code_bytes", "short_cycles"):
        if theirs := getattr(row, f"paper_{ours}"):
            assert getattr(row, ours) <= theirs, (row.operation, ours)


@pytest.mark.catalogue
@pytest.mark.parametrize("entry", IN_THE_PAPERS)
def test_compact_code_is_no_larger_and_no_slower_than_the_papers(entry):
    rows = costs(entry.cipher, entry.variant, optimize="size")
    for row in rows.values():
        check_against_the_paper(row)
    assert rows["encrypt"].paper_code_bytes or (entry.cipher, entry.variant) == ("aes256", "masked-paper")


@pytest.mark.catalogue
@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("variant", ["fixsliced", "semi-fixsliced", "barrel-shiftrows"])
def test_the_table_key_schedule_beats_the_papers(variant, optimize):
    row = costs("aes128", variant, optimize=optimize, settings="key-schedule=table")["key-schedule"]
    assert row.paper_cycles and row.options == {"key-schedule": "table"}
    check_against_the_paper(row)


@pytest.mark.parametrize("entry", sampled(GENERATED))
def test_the_catalogue_states_the_randomness_that_the_code_takes(entry):
    assert firmware.build(entry.cipher, variant=entry.variant).layout.random == entry.random_bytes


def test_the_counts_are_those_of_the_listing():
    """Straight-line code, priced by hand from its text."""
    image, row = firmware.build("giftb128"), costs("giftb128", "fixsliced")["encrypt"]
    text = dict(image.sources)["giftb128_fixsliced_asm.S"].split("_encrypt:\n")[1].split(".size")[0]
    push, *body, pop = [line.split("@")[0].split() for line in text.splitlines() if "MARK" not in line][:-1]
    saved, names = len(push) - 1, [words[0].removesuffix(".w") for words in body]
    stalls = sum(b == "ldr" and a not in ("ldr", "str") for a, b in zip([None, *names], names, strict=False))
    assert (push[0], pop[0], row.stack_bytes) == ("push", "pop", 4 * saved)
    assert row.cycles == len(body) + stalls + 2 * (saved + 1) + 1 + 6


def test_randomness_is_counted_by_what_is_read():
    rows = costs("aes128", "masked")
    assert [(row.random_bytes, row.random_words, row.random_cycles) for row in rows.values()] == [
        (4 * words, words, 49 * words) for words in (11 * 10 + 8, 11 * 10, 11 * 10)
    ]
    assert costs("giftb128", "masked")["encrypt"].random_bytes == 0


def test_the_command(cli):
    status, out, _ = cli("bench", "GIFT-64", "--variant", "fixsliced", "--platform", "cortex-m3", "--json")
    assert status == 0 and [row["operation"] for row in out["rows"]] == ["key-schedule", "encrypt", "decrypt"]
    expected = {"cipher": "gift64", "platform": "cortex-m3", "optimize": "speed", "blocks": 2}
    assert out["rows"][1].items() >= {**expected, "paper_cycles": 419, "random_bytes": 0}.items()
    status, out, _ = cli("bench", "aes128", "--set", "key-schedule=table", "--optimize", "size")
    assert status == 0 and out.count("key-schedule") == 3 and "Modelled" in out
    for arguments, message in [
        (["serpent"], "unknown cipher"),
        (["gift64", "--variant", "barrel-shiftrows"], "unknown gift64 variant"),
        (["gift64", "--set", "colour=red"], "--set does not apply"),
    ]:
        status, _, errors = cli("bench", *arguments)
        assert status == 2 and message in errors
