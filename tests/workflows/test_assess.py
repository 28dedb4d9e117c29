"""`assess` as a Python function."""

import json

import numpy as np
import pytest

from masklab import capture, core, firmware, workflows


@pytest.fixture(scope="module")
def bench():
    return capture.Simulator(firmware.build("aes128", variant="table"))


@pytest.mark.catalogue
def test_it_gives_what_the_command_does_and_a_call_that_repeats_it(bench, cli, tmp_path):
    assessment = workflows.assess(bench, n=300, window="rounds:1-3", seed=4)
    arguments = ("aes128", "--variant", "table", "-n", 300, "--window", "rounds:1-3", "--seed", 4)
    status, printed, _ = cli("assess", *arguments, "--out", "command.html", "--json")
    page, twin = workflows.write_report(assessment, tmp_path / "python.html")
    assert (assessment.leak, status) == (True, 1) and "Leak found" in page.read_text("utf-8")
    assert json.loads(twin.read_text("utf-8"))["checks"] == printed["checks"]
    assert assessment.command == "masklab.workflows.assess(bench, n=300, window='rounds:1-3', seed=4)"


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.catalogue
def test_it_says_when_the_recovered_key_is_not_the_stored_one(is_right, bench):
    batch = capture.record(bench, n=400, window="rounds:1-3", seed=1).read()
    keys = batch.keys if is_right else np.flip(batch.keys, axis=1).copy()
    traces = core.open_traces(batch.traces, inputs=batch.inputs, outputs=batch.outputs, keys=keys)
    (attack,) = (check for check in workflows.assess(traces, cipher="aes128").checks if "CPA" in check.title)
    assert attack.outcome == "failed" and ("not the stored key" in attack.summary) is not is_right


def test_an_attack_on_too_few_traces_does_not_pass(bench):
    traces = capture.record(bench, n=3, window="rounds:1-3", seed=1)
    assert [check.outcome for check in workflows.assess(traces).checks if "CPA" in check.title] == ["skipped"]


def test_a_pass_says_which_samples_it_covers():
    random = np.random.default_rng(1)
    groups, samples = random.integers(0, 2, 400), random.normal(size=(400, 30))
    samples[:, 5] += 2 * groups
    traces = core.open_traces(samples, groups=groups)
    assessment = workflows.assess(traces, samples="10:20")
    assert assessment.leak is False and "Only the samples 10:20" in assessment.summary
    assert workflows.assess(traces).leak


def test_arguments_that_do_not_apply_are_refused(bench):
    traces = core.open_traces(np.zeros((20, 4)))
    for subject, arguments, message in [
        (traces, {"seed": 0}, "`seed=` does not apply"),
        (traces, {"fixed": "00"}, "open_traces"),
        (bench, {"cipher": "aes128"}, "for stored traces"),
        (bench, {"order": 5}, "from 1 to 4"),
        (bench.image, {}, "capture.Simulator"),
        ("gift64", {}, "is a cipher"),
    ]:
        with pytest.raises(core.MasklabError, match=message):
            workflows.assess(subject, **arguments)
