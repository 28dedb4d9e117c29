import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masklab.core import MasklabError
from masklab.core.parsing import choose, parse_count, parse_hex, parse_samples
from masklab.firmware.window import Window


@pytest.mark.parametrize(
    "text",
    [
        "2b7e0516",
        "2B7E0516",
        "0x2b7e0516",
        "0X2B7E 0516",
        "2b:7e:05:16",
        " 2b 7e\t05 16\r\n",
        "0x2b, 0x7e, 0x5, 0x16",
        "\ufeff2b\u00a07e_0516",
    ],
)
def test_hex_as_people_type_it(text):
    assert parse_hex(text) == b"\x2b\x7e\x05\x16"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2b7", "odd number"),
        ("2 b", "odd number"),
        ("2g", "'g' is no hex digit"),
        ("0x", "no hex digit"),
        ("2b", "needs 2 bytes"),
    ],
)
def test_bad_hex(text, message):
    with pytest.raises(MasklabError, match=message):
        parse_hex(text, length=2)


@pytest.mark.parametrize(
    "text",
    [
        "100000",
        "100_000",
        "1e5",
        "1E+5",
        "100k",
        "100K",
        "0.1M",
        "100,000",
        "100 000",
        " 100 k ",
        100000,
        1e5,
    ],
)
def test_counts_as_people_type_them(text):
    assert parse_count(text) == 100_000


@pytest.mark.parametrize(
    "text", ["0", "-5", "1.5", "ten", "", "nan", "inf", "1e999", "1,5k", "100.000", "1,00", "11G", True]
)
def test_bad_counts(text):
    with pytest.raises(MasklabError, match="trace count"):
        parse_count(text)


def test_sample_ranges():
    assert [parse_samples(text, 10) for text in (None, "2:5", ":5", "2:", slice(2, None))] == [
        range(10),
        range(2, 5),
        range(5),
        range(2, 10),
        range(2, 10),
    ]
    for text in ("5:5", "5:2", "0:11", "-1:4", "3", slice(0, 4, 2)):
        with pytest.raises(MasklabError, match="samples"):
            parse_samples(text, 10)


def test_names_ignore_case_and_hyphens():
    assert choose("GIFT-128", ["gift128", "giftb128"], "cipher") == "gift128"
    with pytest.raises(MasklabError, match="did you mean gift128"):
        choose("gfit128", ["gift128", "aes128"], "cipher")


def test_windows():
    assert [str(Window.parse(text, 10)) for text in ("ALL", "key_schedule", "rounds:2-3", "rounds:4")] == [
        "all",
        "key-schedule",
        "rounds:2-3",
        "rounds:4-4",
    ]
    for text in ("rounds:0-1", "rounds:3-2", "rounds:1-11", "rounds", "everything"):
        with pytest.raises(MasklabError, match="window"):
            Window.parse(text, 10)


@given(st.binary(max_size=40), st.sampled_from([" ", ":", ", 0x", ""]), st.booleans())
def test_hex_round_trips(data, separator, upper):
    text = separator.join(f"{byte:02x}" for byte in data)
    assert parse_hex(text.upper() if upper else text) == data


@given(st.one_of(st.text(max_size=30), st.text("0123456789abcdefxkM.,_:+- rounds", max_size=30)))
def test_fuzzed_text_parses_or_gets_a_message(text):
    for parse, kind in [
        (parse_hex, bytes),
        (parse_count, int),
        (lambda t: parse_samples(t, 100), range),
        (lambda t: Window.parse(t, 40), Window),
    ]:
        with contextlib.suppress(MasklabError):
            assert isinstance(parse(text), kind)
