"""Helpers that several test files share."""

import importlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from masklab import capture, masking
from masklab.capture import _engine
from masklab.core.ciphers import known_answers
from masklab.core.simd import PATHS
from masklab.firmware.catalogue import fixslicing
from masklab.firmware.platforms import get_platform
from masklab.firmware.toolchain import gcc_name

ROOT = Path(__file__).resolve().parents[2]
#: How the reason ends when a test skips for want of a tool.
MISSING = "is not installed"


def named(entries):
    return [pytest.param(entry, id=f"{entry.cipher}-{entry.variant}") for entry in entries]


#: What the broad, slow tests cover. test_catalogue.py covers all, and each other family has its own tests.
ENTRIES = named(entry for entry in fixslicing.ENTRIES if entry.variant != "naive")
MASKED = [entry for entry in ENTRIES if entry.values[0].shares == 2]
UNMASKED = [entry for entry in ENTRIES if entry.values[0].shares == 1]
HARDENED = [entry for entry in MASKED if "pipeline" in entry.values[0].passes]
VECTOR_PATHS = [
    pytest.param(name, marks=pytest.mark.skipif(index > _engine.BEST_PATH, reason=f"no {name} here"))
    for index, name in enumerate(PATHS)
]

#: Cipher, key, plaintext and ciphertext.
KNOWN_ANSWERS = [
    (name, *known_answers.KNOWN_ANSWERS[name][1:4])
    for name in ("gift64", "giftb64", "gift128", "giftb128", "aes128", "aes256")
]
#: Of the designers' LWC_AEAD_KAT_128_128.txt for GIFT-COFB, which has 1,089 records.
COFB_KAT_SHA256 = "934e102dd868bf6094cce35c5cb1051f05c7a2adbce1d4488abc47408b7fb386"
KAT_LENGTHS = [(message, ad) for message in range(33) for ad in range(33)]

#: r4 and r5 hold the shares of one word, and r6 to r8 are unrelated random words. The latches end up
#: holding random words, and r9 and r10 are zero.
SHARES_IN_REGISTERS = """
    ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r7, [r3, #4]; ldr r8, [r3, #8]
    eor.w r12, r7, r8; MASKLAB_BEGIN
"""
APART = "eor.w r12, r7, r8"
#: The effect, the first model with it, and code in which it alone joins the shares.
SINGLE_EFFECTS = {
    "value": ("value", "eor.w r9, r4, r5"),
    "overwrite": ("overwrite", f"mov.w r9, r4; {APART}; mov.w r9, r5"),
    "operand-a": ("pipeline", "eor.w r9, r4, r6; eor.w r10, r5, r7"),
    "operand-b": ("pipeline", "eor.w r9, r6, r4; eor.w r10, r7, r5"),
    "operand-b past an immediate": ("pipeline", "eor.w r9, r6, r4; add.w r12, r8, #1; eor.w r10, r7, r5"),
    "operand-b past a nop": ("pipeline", "eor.w r9, r6, r4; nop; eor.w r10, r7, r5"),
    "operand-b from a store": ("pipeline", "eor.w r9, r6, r4; str r5, [r0]"),
    "operand-b from movw": ("pipeline", "eor.w r9, r6, r4; movw r5, #1"),
    "operand-a from a bit field": ("pipeline", "eor.w r9, r4, r6; ubfx r5, r7, #0, #9"),
    "alu-result": ("pipeline", "eor.w r9, r4, r6; ldr.w r12, [r3, r10]; eor.w r10, r6, r5"),
    "shifter": ("pipeline", f"eor.w r9, r6, r4, ror #3; {APART}; eor.w r10, r6, r5, ror #3"),
    "load-bus": ("pipeline", "ldr.w r9, [r1]; str r6, [r0]; ldr.w r10, [r1, #16]"),
    "load-bus from one byte": ("pipeline", "ldrb r6, [r1, #3]; str r7, [r0]; ldrb r7, [r1, #16]"),
    "store-bus": ("pipeline", f"str r4, [r0]; ldr r6, [r3]; {APART}; str r5, [r0, #16]"),
    "shared-bus": ("pipeline", "ldr.w r9, [r1]; str r5, [r0]"),
    "memory-overwrite": ("pipeline", "str r4, [r0]; str r6, [r0, #4]; str r5, [r0]"),
    "cross-port": ("strict", "eor.w r9, r4, r6; eor.w r10, r7, r5"),
}


def summed(counts, effects):
    """The weighted sum of counts, [trace, cycle, effect], with each effect at its lag if there is room."""
    sums, cycles = np.zeros(counts.shape[:2], int), np.arange(counts.shape[1])
    for at, effect in enumerate(effects):
        np.add.at(
            sums.T,
            np.clip(cycles + effect.lag, 0, cycles[-1]),
            effect.weight * counts[:, :, at].T.astype(int),
        )
    return sums


def slow_unless(quick, *values, **options):
    """A case that `make test` leaves to `make test-catalogue`, unless it is one of the quick ones."""
    return pytest.param(*values, marks=() if quick else pytest.mark.catalogue, **options)


def is_sampled(entry):
    """Whether CI tests it in depth. `masked-strict` is the slowest to generate, and is `masked` with more
    clears, so one cipher of each shape stands for it.
    """
    return entry.variant != "masked-strict" or entry.cipher in ("gift64", "giftb128", "gift-cofb", "aes128")


def _marks(entry, quick):
    if not is_sampled(entry):
        return pytest.mark.exhaustive
    return () if quick else pytest.mark.catalogue


def sampled(entries, quick=None):
    """With `quick`, only those ciphers are in `make test`."""
    return [
        pytest.param(entry, marks=_marks(entry, not quick or entry.cipher in quick), id=each.id)
        for each in entries
        for entry in each.values
    ]


def builds(entries, quick=None):
    """Parametrises a test of behaviour. C needs both compilers, while assembly takes them in turn.

    With `quick`, only those ciphers are in `make test`.
    """
    both = ("gcc", "clang")
    pairs = [
        pytest.param(
            *entry.values,
            compiler,
            marks=_marks(entry.values[0], not quick or entry.values[0].cipher in quick),
            id=f"{entry.id}-{compiler}",
        )
        for index, entry in enumerate(entries)
        for compiler in (both if entry.values[0].sources else both[index % 2 :][:1])
    ]
    return pytest.mark.parametrize(("entry", "compiler"), pairs, indirect=["compiler"])


def verify(image, model="pipeline", rules="maps", **options):
    return masking.verify(capture.single_step(capture.Simulator(image, model=model, rules=rules), **options))


def kat_text(seal, nonce, first_of_message, first_of_ad):
    """NIST's known-answer file, given a function from message and associated data to ciphertext."""
    key, records = bytes(range(16)).hex().upper(), []
    for count, (message_bytes, ad_bytes) in enumerate(KAT_LENGTHS, 1):
        message = bytes(range(first_of_message, first_of_message + message_bytes))
        ad = bytes(range(first_of_ad, first_of_ad + ad_bytes))
        fields = {"Nonce": nonce, "PT": message, "AD": ad, "CT": seal(message, ad)}
        lines = "".join(f"{name} = {data.hex().upper()}\n" for name, data in fields.items())
        records.append(f"Count = {count}\nKey = {key}\n{lines}\n")
    return "".join(records).encode()


def cofb_kat_text(seal):
    return kat_text(seal, bytes(range(16)), 0, 0)


def need(present, what):
    """A missing tool skips the test. `make test-tools` runs those tests again, and there it fails."""
    if not present:
        stop = pytest.fail if os.environ.get("MASKLAB_REQUIRE_TOOLS") else pytest.skip
        stop(f"{what} {MISSING}")


def need_gcc(platform, compiler="gcc"):
    name = gcc_name(get_platform(platform))
    need(compiler == "clang" or shutil.which(name), name)


def need_module(name):
    need(importlib.util.find_spec(name), name)
    return importlib.import_module(name)


def external(name):
    """A file among the third-party vectors and traces, which are not distributed with masklab."""
    folder = os.environ.get("MASKLAB_TEST_DATA")
    path = Path(folder) / name if folder else next(ROOT.parent.glob(f"*/{name}"), None)
    if path is None or not path.exists():
        pytest.skip(f"the third-party file {name} is absent; see MASKLAB_TEST_DATA in docs/development.md")
    return path


def external_block_vectors(cipher):
    vectors = json.loads(external("vectors/blocks.json").read_text())["vectors"]
    chosen = [v for v in vectors if v["cipher"].lower().replace("-", "") == cipher]
    assert chosen
    return [(v["key"], v["plaintext"], v["ciphertext"]) for v in chosen]


def random_rows(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def weight(words):
    words = np.ascontiguousarray(words, np.uint32)
    return np.unpackbits(words[..., None].view(np.uint8), axis=-1).sum(axis=-1).astype(int)
