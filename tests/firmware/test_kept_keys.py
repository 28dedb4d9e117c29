"""Exported masked code as a device runs it: the key is set once, and then many blocks are encrypted.

A campaign that reshares the key for every trace cannot judge that. Here each lane of the engine is one
device, whose memory lasts from call to call. The control is the same code with KEEP_KEY_SHARES.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, random_rows, slow_unless, verify
from scipy import stats

from masklab import capture, firmware
from masklab.capture.engine.harness_runner import HarnessRunner
from masklab.capture.inputs.calls import Calls, Operation
from masklab.capture.inputs.seeds import Stream, generator
from masklab.core import MasklabError, ciphers

#: `name` and `NAME` stand for the export's prefix.
PROGRAM = """
    #include <masklab.h>
    #include "name.h"
    #ifdef IN_C
    #define SCHEDULE
    #else
    #define SCHEDULE &schedule,
    static name_key schedule;
    #endif

    static inline void encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
    {
    #ifdef NAME_TAG_BYTES /* the tag of an empty message, with the input as its nonce */
        name_call call;
        call.output[0] = output, call.output[1] = output + 16, call.nonce = input, call.random = random;
        call.input[0] = call.input[1] = call.ad[0] = call.ad[1] = 0, call.message_bytes = call.ad_bytes = 0;
        name_seal(&schedule, &call);
    #else
        name_encrypt(output, input, SCHEDULE random);
    #endif
    }

    void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
    {
        const uint32_t *words = (const uint32_t *)random, *more = words + NAME_KEY_RANDOM_WORDS;
        BODY
    }
"""
#: Its key schedule takes the same words in every lane, so that lanes with equal shares are one device.
DEVICE = """
    static int has_key;
    static uint32_t same_words[NAME_KEY_RANDOM_WORDS + 1];
    if (!has_key)
        name_set_key(SCHEDULE key, same_words), has_key = 1;
    encrypt(output, input, more);
"""
#: The key counts as used already, so that this one call refreshes it.
REFRESHING_CALL = "name_set_key(&schedule, key, words); schedule.is_unused = 0; encrypt(output, input, more);"
REFRESH_ALONE = """
    void name_remask(uint32_t *share, const uint32_t *masks);
    name_set_key(&schedule, key, words);
    name_remask(schedule.words[0], more);
    name_remask(schedule.words[1], more);
"""
#: What a user might write instead.
REFRESH_IN_C = """
    name_set_key(&schedule, key, words);
    for (unsigned i = 0; i < sizeof schedule.words[0] / 4; i++)
        schedule.words[0][i] ^= more[i], schedule.words[1][i] ^= more[i];
"""
#: The shares that a key is set with are used by one call, and read by the next as it replaces them.
FIRST_CALLS = 2


@pytest.fixture
def build(tmp_path, source):
    def project(cipher, variant, body, keep=False, platform=None, **layout):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        header, *files = firmware.export(cipher, folder, variant=variant, platform=platform)
        name, defines = header.stem, ["IN_C"] if variant == "masked-c" else []
        if keep:
            defines.append(f"{name.upper()}_KEEP_KEY_SHARES")
        program = source(PROGRAM.replace("BODY", body).replace("name", name).replace("NAME", name.upper()))
        return firmware.build(
            [program, *files], include_dirs=folder, defines=defines, platform=platform, **layout
        )

    return project


def in_shares(values, seed):
    masks = random_rows(seed, *values.shape)
    return np.concatenate([values ^ masks, masks], axis=-1)


class Devices:
    """One for each row of `key_shares`. Every output is checked against the reference cipher."""

    def __init__(self, build, cipher, variant, key_shares, keep, model="pipeline", platform=None):
        self.cipher, self.key_shares, self.calls = ciphers.get(cipher), key_shares, 0
        blocks = firmware.build(cipher, variant=variant, platform=platform).layout.blocks
        self.shape = len(key_shares), blocks, 8 if cipher.endswith("64") else 16
        size = 2 * self.shape[1] * self.shape[2]
        sizes = {"key_bytes": key_shares.shape[1], "input_bytes": size, "output_bytes": size}
        random_bytes = 4096 if cipher.startswith("aes") else 1024
        self.image = build(cipher, variant, DEVICE, keep, platform, random_bytes=random_bytes, **sizes)
        self.bench, operation = capture.Simulator(self.image, model=model), Operation(self.image.window)
        self.engine = HarnessRunner(
            self.image, self.bench.device.snapshot(operation), operation, len(key_shares)
        )
        for _ in range(FIRST_CALLS + 1):
            self._load()
            self.cycles = int(self.engine.run().max())
            self._check()

    def _load(self):
        self.calls += 1
        self.plain = random_rows(2 * self.calls, *self.shape)
        inputs = in_shares(self.plain, 2 * self.calls + 1).reshape(len(self.plain), -1)
        values = {"key": self.key_shares, "input": inputs}
        self.engine.load(
            Calls.split_into_shares(values, self.image.layout, generator(self.calls, Stream.MASKS))
        )

    def _check(self):
        count, blocks, size = self.shape
        outputs = np.bitwise_xor.reduce(self.engine.outputs().reshape(count, blocks, 2, size), axis=2)
        keys = np.bitwise_xor(*np.split(self.key_shares, 2, axis=1)).repeat(blocks, axis=0)
        plain, empty = self.plain.reshape(-1, size), np.zeros((count, 0), np.uint8)
        arguments = (plain, empty, empty) if isinstance(self.cipher, ciphers.Aead) else (plain,)
        assert (outputs.reshape(-1, size) == self.cipher.encrypt(keys, *arguments)).all()

    def trace(self, by_effect=False):
        """Every device's next call, without noise, as [device, sample]."""
        self._load()
        samples, _ = self.engine.record(self.bench.device.effects, self.cycles, by_effect)
        if self.calls < 8:
            self._check()
        return samples.T


@pytest.mark.parametrize(
    ("cipher", "variant", "model", "platform"),
    [
        ("gift128", "masked", "pipeline", None),
        ("gift-cofb", "masked", "pipeline", None),
        ("aes128", "masked", "pipeline", None),
        ("gift64", "masked-c", "value", None),
        ("ascon-aead128", "masked", "pipeline", None),
        slow_unless(False, "gift128", "masked-paper", "value", None),
        slow_unless(False, "aes256", "masked-c", "value", None),
        slow_unless(False, "skinny-128-384", "masked", "pipeline", None),
        slow_unless(False, "gift64", "masked", "pipeline", "cortex-m0"),
        slow_unless(False, "gift64", "masked", "pipeline", "CW308_NEORV32"),
    ],
)
@pytest.mark.catalogue
def test_two_devices_with_different_keys_have_the_same_mean_trace(cipher, variant, model, platform, build):
    """The lanes are copies of two devices, and so stand for each one's calls."""
    key_shares = random_rows(1, 2, 2 * ciphers.get(cipher).key_bytes).repeat(256, axis=0)
    largest = {}
    for keep in (True, False):
        devices = Devices(build, cipher, variant, key_shares, keep, model, platform)
        sizes = []
        for _ in range(2):  # as in TVLA, a leak must show twice in one place
            traces = devices.trace(by_effect=True)
            first, second = np.split(traces.astype(np.float32), 2)
            error = np.sqrt((first.var(axis=0, ddof=1) + second.var(axis=0, ddof=1)) / len(first))
            sizes.append(np.abs(first.mean(axis=0) - second.mean(axis=0)) / np.maximum(error, 1e-3))
        largest[keep] = np.minimum(*sizes).max()
    assert largest[True] > 100 and largest[False] < 4.5


@pytest.mark.catalogue
def test_a_mean_trace_tells_which_key_a_device_holds_only_if_its_shares_are_kept(build):
    """A difference between two devices might be only that of their masks. So here each has its own masks.

    The noise is such that one trace tells nothing. The attacker averages a device's traces, and multiplies
    pairs of samples of the mean, which were chosen on the first half of the devices.
    """
    devices, calls, noise, pairs, first_samples = 256, 250, 300, 200, 1500
    holds_ones = np.arange(devices) % 2 == 1
    key_shares = in_shares(np.where(holds_ones, 255, 0).astype(np.uint8)[:, None].repeat(16, axis=1), 1)
    known, unknown, right = slice(devices // 2), slice(devices // 2, None), {}
    for keep in (True, False):
        running = Devices(build, "gift128", "masked", key_shares, keep)
        means = sum(running.trace()[:, -first_samples:].astype(float) for _ in range(calls)) / calls
        means = stats.zscore(means + np.random.default_rng(1).normal(0, noise / calls**0.5, means.shape))
        signs = np.where(holds_ones[known], 1, -1)[:, None]
        contrast = np.triu(means[known].T @ (signs * means[known]), 1)
        a, b = np.unravel_index(np.argsort(-np.abs(contrast), axis=None)[:pairs], contrast.shape)
        scores = means[unknown][:, a] * means[unknown][:, b] @ contrast[a, b]
        right[keep] = np.mean((scores > 0) == holds_ones[unknown])
    assert right[True] > 0.95 and abs(right[False] - 0.5) < 0.15


@pytest.mark.parametrize(
    ("cipher", "body", "leaks"),
    [
        pytest.param("gift128", REFRESH_ALONE, False, id="gift128"),
        pytest.param("gift128", REFRESH_IN_C, True, id="control"),
        slow_unless(False, "aes128", REFRESH_ALONE, False, id="aes128"),
    ],
)
def test_the_refresh_is_proved(cipher, body, leaks, build):
    assert verify(build(cipher, "masked", body, shares=2, random_bytes=2048)).leak is leaks


@pytest.mark.hardened
@pytest.mark.parametrize("platform", ["CWLITEARM", "cortex-m0", "CW308_NEORV32"])
@pytest.mark.parametrize(("variant", "model"), [("masked", "pipeline"), ("masked-strict", "strict")])
@pytest.mark.parametrize("cipher", ["giftb128", "gift-cofb", "ascon-aead128", "skinny-128-128"])
def test_verify_a_call_that_refreshes(cipher, variant, model, platform, build):
    image = build(cipher, variant, REFRESHING_CALL, platform=platform, shares=2, random_bytes=1024)
    assert verify(image, model, rules=None).leak is False


@pytest.mark.parametrize("variant", ["masked", "masked-c"])
def test_a_second_call_with_no_random_words_stops(variant, build):
    """The first needs none, so a program that sets the key for every call may pass NULL."""
    body = "name_set_key(SCHEDULE key, 0); encrypt(output, input, 0); if (key[0]) encrypt(output, input, 0);"
    image = build("gift128", variant, body, key_bytes=32, input_bytes=32, output_bytes=32)
    bench = capture.Simulator(image)
    shares = np.frombuffer(bench.run(bytes(32), bytes(32)).output, np.uint8)
    assert (shares[:16] ^ shares[16:]).tobytes().hex() == "cd0bd738388ad3f668b15a36ceb6ff92"
    with pytest.raises(MasklabError, match=r"udf|trap"):
        bench.run(bytes([1] * 32), bytes(32))


@pytest.mark.catalogue
@pytest.mark.parametrize(
    "cipher", ["gift64", "gift128", "aes128", "aes256", "ascon-aead128", "skinny-128-128"]
)
def test_the_manual_gives_the_cost_of_the_refresh(cipher, build, tmp_path):
    sizes = {"key_bytes": 64, "input_bytes": 64, "output_bytes": 64, "random_bytes": 4096}
    first, later = (
        capture.Simulator(build(cipher, "masked", body, **sizes)).run(bytes(64), bytes(64)).cycles
        for body in (REFRESHING_CALL.replace("schedule.is_unused = 0;", ""), REFRESHING_CALL)
    )
    words = re.search(r"FIRST_RANDOM_WORDS \+ (\d+)", next(tmp_path.glob("*/*.h")).read_text())[1]
    row = re.search(rf"`{cipher}`[^|]*\| (\d+) \| ([\d,]+) \|", (ROOT / "docs/export.md").read_text("utf-8"))
    assert (row[1], int(row[2].replace(",", ""))) == (words, pytest.approx(later - first, rel=0.02))
