"""A description that would test something else than the code does is refused."""

import pytest
from described_code import X, build

from masklab.core import MasklabError
from masklab.firmware import Add, Public, Secret, Xor


@pytest.mark.parametrize(
    ("parameter", "wrong", "right", "message"),
    [
        ("int8_t p", Public("p", "uint8"), Public("p", "uint8", below=128), "p is unsigned"),
        ("uint16_t p", Public("p", "int8"), Public("p", "uint8"), "p is signed"),
        (
            "uint16_t *p",
            Secret("p", "uint32", 1, Xor(2)),
            Secret("p", "uint8", 2, Xor(2)),
            "elements of 32 bits",
        ),
        (
            "uint32_t *p",
            Secret("p", "uint16", 2, Add(2)),
            Secret("p", "int32", 1, Add(2)),
            "elements of 16 bits",
        ),
    ],
)
def test_a_type_that_the_code_reads_otherwise(source, parameter, wrong, right, message):
    build(source, parameter, "sink = (uint32_t)p;", [right])
    with pytest.raises(MasklabError, match=message):
        build(source, parameter, "sink = (uint32_t)p;", [wrong])


def test_a_share_that_is_never_passed(source):
    with pytest.raises(MasklabError, match="share 1 of x is neither passed nor returned"):
        build(source, "words a, words b", "sink = *a ^ *b;", [X.share(0), X.share(0)])
