"""Stored traces that leak, in forms that could hide it, beside their sound twins."""

import datetime

import numpy as np
import pytest

from masklab import analysis, core
from masklab.core.ciphers import aes

WEIGHT = np.array([value.bit_count() for value in range(256)])
KEY = np.frombuffer(bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"), np.uint8)
LAST_ROUND_KEY = np.frombuffer(bytes.fromhex("d014f9a8c9ee2589e13f0cc8b6630ca6"), np.uint8)


def leaking(count=400, samples=1000, effect=1.5):
    random = np.random.default_rng(1)
    groups = random.permutation(count) % 2
    traces = random.normal(0, 10, samples) + random.normal(0, 1, (count, samples))
    traces[:, 100] += effect * groups
    return traces, groups


@pytest.mark.parametrize("frequencies", [[0.0006], [0.071, 0.17], [0.001, 0.05, 0.11, 0.3]], ids=str)
def test_waves_that_drown_a_leak_are_a_doubt_whose_cure_shows_it(cli, frequencies):
    traces, groups = leaking()
    phases = np.random.default_rng(2).uniform(0, 2 * np.pi, (len(frequencies), len(traces), 1))
    traces += 15 * np.sin(2 * np.pi * np.array(frequencies)[:, None, None] * np.arange(1000) + phases).sum(
        axis=0
    )
    np.savez("set.npz", traces=traces, groups=groups)
    status, result, _ = cli("tvla", "set.npz", "--json")
    assert status == 3 and "of the noise" in result["summary"]
    cure = result["summary"].partition("Try ")[2].partition(", or")[0]
    assert cli("tvla", "set.npz", *cure.split())[0] == 1


def test_two_classes_of_one_size_are_not_taken_transposed():
    traces, groups = leaking()
    fixed, random = traces[groups == 0], traces[groups == 1]
    with pytest.raises(core.MasklabError, match="transposed"):
        core.open_traces(fixed.T, random.T)
    drift = 30 * np.random.default_rng(3).normal(size=(2, 200, 1))
    assert analysis.tvla(core.open_traces(fixed + drift[0], random + drift[1])).leak


def test_a_count_takes_from_both_classes(cli):
    traces, groups = leaking(effect=5)
    np.save("fixed.npy", traces[groups == 0]), np.save("random.npy", traces[groups == 1])
    status, result, _ = cli("tvla", "fixed.npy", "random.npy", "-n", 100, "--json")
    assert status == 1 and result["traces"] == 100


def _at(number, form):
    return (datetime.datetime(2026, 3, 31, 23, 59, 40) + datetime.timedelta(seconds=number)).strftime(form)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (lambda n: _at(n, "%d-%m-%Y_%H-%M-%S"), "begin with the year"),
        (lambda n: f"trace_{n % 3 % 2}_{n}", "before the counter"),
        (lambda n: f"trace ({n})" if n else "trace", "several ways"),
        (lambda n: f"trace_{n:02x}", "several ways"),
        (lambda n: f"{('fixed', 'random')[n % 2]}_{n}", "several ways"),
        (lambda n: f"t{1700000000 + n / 4}", "fractions"),
        (lambda n: np.random.default_rng(n).bytes(16).hex(), "block in hex"),
        (lambda n: _at(n, "%Y-%m-%d_%H-%M-%S"), None),
        (lambda n: _at(n, "%Y%m%d_%H%M%S"), None),
        (lambda n: f"run{n // 15}_trace{n % 15}", None),
        (lambda n: f"trace_{n}_{n % 2}", None),
    ],
    ids=range(11),
)
def test_rows_are_paired_only_with_files_whose_order_is_clear(tmp_path, name, cause):
    traces, groups = leaking(40, 200)
    for number, trace in enumerate(traces):
        np.save(tmp_path / f"{name(number)}.npy", trace)
    assert len(core.open_traces(tmp_path / "*.npy", key=bytes(16))) == 40
    if cause:
        with pytest.raises(core.MasklabError, match=cause):
            core.open_traces(tmp_path / "*.npy", groups=groups)
        np.savetxt(tmp_path / "classes.txt", groups, "%d")
        with pytest.raises(core.MasklabError, match=cause):
            core.open_traces(tmp_path / "*.npy", groups=tmp_path / "classes.t*")
    else:
        assert (core.open_traces(tmp_path / "*.npy", groups=groups).read().traces == traces).all()


def test_two_series_of_files_must_lack_the_same_numbers(tmp_path):
    for number, (trace, group) in enumerate(zip(*leaking(12, 200), strict=True)):
        np.save(tmp_path / f"trace_{number}.npy", trace)
        (tmp_path / f"class_{number + 1}.txt").write_text(f"{group}\n")
    (tmp_path / "trace_3.npy").unlink(), (tmp_path / "class_4.txt").unlink()
    assert len(core.open_traces(tmp_path / "*.npy", groups=tmp_path / "*.txt")) == 11
    (tmp_path / "class_10.txt").rename(tmp_path / "class_4.txt")
    with pytest.raises(core.MasklabError, match=r"trace_4\.npy would be paired with class_4\.txt"):
        core.open_traces(tmp_path / "*.npy", groups=tmp_path / "*.txt")


@pytest.mark.parametrize("form", ["scope_{}_{}.npy", "wave{}_chan{}.npy", "{}_Channel {}.npy"])
def test_channels_in_file_names_are_not_mixed(tmp_path, form):
    for number, trace in enumerate(leaking(20, 200)[0]):
        np.save(tmp_path / form.format(number // 2, 1 + number % 2), trace)
    with pytest.raises(core.MasklabError, match="channel"):
        core.open_traces(tmp_path)


def test_classes_that_contradict_the_inputs_are_a_doubt():
    traces, groups = leaking(effect=0)
    inputs = np.where(groups[:, None], np.random.default_rng(4).integers(0, 256, (400, 16), np.uint8), KEY)
    assert analysis.tvla(core.open_traces(traces, inputs=inputs, groups=groups)).leak is False
    result = analysis.tvla(core.open_traces(traces, inputs=inputs, groups=np.roll(groups, 1)))
    assert result.leak is None and "both classes" in result.summary


def of_bytes(count, leak, keys=KEY, seed=5):
    random = np.random.default_rng(seed)
    inputs, traces = random.integers(0, 256, (count, 16), np.uint8), random.normal(0, 1, (count, 100))
    traces[:, 10:90:5] += WEIGHT[leak(inputs, keys)]
    return {"traces": traces, "inputs": inputs}


def test_a_decryption_is_tested_on_the_round_that_runs_first(cli):
    np.savez("set.npz", **of_bytes(2000, lambda c, k: np.argsort(aes.SBOX)[c ^ k], LAST_ROUND_KEY))
    options = ("set.npz", "--decrypt", "--cipher", "aes128", "--key", KEY.tobytes().hex())
    assert cli("snr", *options)[0] == cli("tvla", *options, "--intermediate", "sbox_input")[0] == 1
    assert cli("snr", *options, "--round", 1)[0] == 0


@pytest.mark.parametrize("profiled", [2000, 4500])
def test_a_template_believes_a_cell_only_if_the_sbox_leaks(profiled):
    keys = np.random.default_rng(6).integers(0, 256, (profiled, 16), np.uint8)
    for leak, their_keys, is_found in (
        (lambda p, k: aes.SBOX[p ^ k], keys, True),
        (lambda p, k: p ^ k, keys, False),
        (lambda p, k: p, KEY[None, ::-1], False),
    ):
        profile = core.open_traces(**of_bytes(profiled, leak, their_keys, 7), keys=their_keys)
        attacked = core.open_traces(**of_bytes(6000, leak))
        for cell in range(6):
            result = analysis.template(attacked, profile=profile, cipher="aes128", cell=cell)
            assert result.recovered == is_found and (result.cells[0].guess == KEY[cell] or not is_found)


def test_a_key_that_differs_from_the_one_given_is_not_recovered():
    traces = core.open_traces(**of_bytes(1000, lambda p, k: aes.SBOX[p ^ k]))
    assert analysis.cpa(traces, cipher="aes128", key=KEY.tobytes()).recovered
    result = analysis.cpa(traces, cipher="aes128", key=bytes(16))
    assert not result.recovered and "not the key that was given" in result.summary
