"""Fitting a model to traces, replaying their inputs, and tracing a peak to its instruction."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from masklab import analysis, capture, firmware
from masklab.core import MasklabError, load_model, open_traces
from masklab.core.formats.model_file import from_json

pytestmark = pytest.mark.usefixtures("quick_usb")
KEY = bytes(range(16))
HIDDEN = {
    "value": 3,
    "overwrite": 5,
    "operand-a": 9,
    "operand-b": 20,
    "alu-result": 4,
    "shifter": 7,
    "load-bus": 12,
    "store-bus": 5,
    "shared-bus": 2,
    "memory-overwrite": 6,
    "address-bus": 3,
    "flags": 8,
    "read-port": 3,
    "bit-interaction": 2,
}


class RoughScope(capture.SimulatedScope):
    """It has a slow supply, and starts each trace up to three samples early or late."""

    def _convert(self, level):
        filtered = lfilter([1.0], [1, -0.3], level)
        return super()._convert(np.roll(filtered, self._random.integers(-3, 4)))


def scope_with(model, platform="CWLITEARM", name="Lite"):
    return RoughScope(
        capture.Simulator(firmware.build("gift64", platform=platform), model=model), name=name, seed=1
    )


@pytest.mark.parametrize(
    ("platform", "name", "rules"),
    [
        pytest.param("CWLITEARM", "Lite", "uelmo", marks=pytest.mark.catalogue),
        pytest.param("CWHUSKY", "Husky", "wide-loads", marks=pytest.mark.exhaustive),
        pytest.param("CWNANO", "Nano", "scverif", marks=pytest.mark.exhaustive),
    ],
)
def test_a_fit_on_a_board_recovers_hidden_weights_and_rules(platform, name, rules):
    hidden = from_json({"weights": HIDDEN, "rules": rules, "noise": 10}, "hidden")
    scope = scope_with(hidden, platform, name)
    result = capture.fit_board(scope=scope, n=600, seed=1)
    assert result.model.rules == rules and result.are_rules_settled and not result.missing
    assert result.model.timing == scope.device.timing
    assert {name: result.weights[name] for name in scope.device.model.weights} == pytest.approx(
        scope.device.model.weights, rel=0.1
    )
    assert result.r2 > 0.95 * result.ceiling and result.control < 0


@pytest.fixture(scope="module")
def aes():
    return firmware.build("aes128", variant="table")


def measured(image, model, n, seed, **options):
    """What a simulated Lite captures, stripped of all that would say where it came from."""
    scope = capture.SimulatedScope(capture.Simulator(image, model=model), name="Lite", seed=seed)
    with capture.ChipWhisperer(image, scope=scope, gain=25) as bench:
        batch = capture.record(bench, n=n, key=KEY, seed=seed, **options).read()
    return open_traces(batch.traces[:, :2400] / 1024 - 0.5, inputs=batch.inputs, outputs=batch.outputs)


@pytest.fixture(scope="module")
def captures(aes):
    return [measured(aes, "stm32f3", 160, seed) for seed in (1, 2)]


@pytest.fixture(scope="module")
def fitted(aes, captures):
    return capture.fit(captures[0], aes, key=KEY)


def explained(traces, prediction):
    return 1 - (traces - prediction).var(axis=0).sum() / traces.var(axis=0).sum()


@pytest.mark.catalogue
def test_a_model_fitted_to_one_capture_predicts_another_sample_for_sample(aes, captures, fitted, tmp_path):
    bench = capture.Simulator(aes, model=fitted.save(tmp_path / "chip.json"), noise=0)
    traces, predicted = captures[1].read(), capture.replay(bench, captures[1], key=KEY).read()
    truth = capture.replay(capture.Simulator(aes, model="stm32f3", noise=0), captures[1], key=KEY).read()
    assert (predicted.inputs == traces.inputs).all() and (predicted.outputs == traces.outputs).all()
    ceiling = explained(traces.traces, truth.traces)
    assert ceiling > 0.6 and explained(traces.traces, predicted.traces) > 0.95 * ceiling
    assert fitted.r2 == pytest.approx(ceiling, abs=0.05)
    assert explained(traces.traces, np.roll(predicted.traces, 1, axis=0)) < 0 > fitted.control


@pytest.mark.catalogue
def test_a_wrong_key_or_shuffled_inputs_are_refused(aes, captures):
    """Up to the first S-box, traces follow the data under any key."""
    batch = captures[0].read(0, 60)
    with pytest.raises(MasklabError, match="another firmware, key or command"):
        capture.fit(captures[0], aes, key=bytes(16))
    with pytest.raises(MasklabError, match="lack their key"):
        capture.fit(captures[0], aes)
    shuffled = open_traces(batch.traces[:, :600], inputs=batch.inputs[::-1].copy())
    with pytest.raises(MasklabError, match="do not follow the data"):
        capture.fit(shuffled, aes, key=KEY, samples_per_cycle=4)
    with pytest.raises(MasklabError, match="do not follow the data"):
        capture.locate(open_traces(batch.traces, inputs=batch.inputs), aes, key=bytes(range(77, 93)))


def test_masks_that_are_unknown_are_refused():
    image = firmware.build("gift64", variant="masked-c")
    with pytest.raises(MasklabError, match="masks_off"):
        capture.fit(capture.record(capture.Simulator(image), n=50, window="rounds:1", seed=1), image)


@pytest.mark.exhaustive
def test_a_meeting_that_the_model_lacks_is_named_and_an_unseen_effect_is_bounded():
    weights = {**HIDDEN, "store-bus": 0, "operand-a-against-loaded": 12}
    result = capture.fit_board(scope=scope_with(from_json({"weights": weights}, "hidden")), n=400, seed=1)
    assert [each["effect"] for each in result.missing] == ["operand-a-against-loaded"]
    assert result.weights["operand-a-against-loaded"] == pytest.approx(12, rel=0.1)
    assert result.weights["store-bus"] == 0 < result.bounds["store-bus"] < 1
    assert set(result.model.effects) > set(
        load_model("pipeline").on(firmware.build("gift64").platform.processor).effects
    )


@pytest.mark.catalogue
def test_the_commands_fit_and_replay(cli, aes, captures, tmp_path):
    hex_file = aes.save(tmp_path / "built")[0]
    for number, source in enumerate(captures):
        batch = source.read(0, 80)
        np.savez(tmp_path / f"{number}.npz", traces=batch.traces[:, :800], inputs=batch.inputs)
    fitting = "fit", "0.npz", "--firmware", hex_file, "--key", KEY.hex(), "--out", "chip.json"
    status, out, _ = cli(*fitting, "--json")
    assert status == 0 and out["r2"] > 0.5 and out["weights"]["value"] > 0 and "ceiling" in out
    assert json.loads((tmp_path / "chip.json").read_text())["weights"] == out["weights"]
    assert cli(*fitting)[0] == 2  # it would overwrite the model
    like = "--like", "1.npz", "--key", KEY.hex(), "--model", "chip.json", "--out", "twin"
    assert cli("capture", hex_file, *like)[0] == 0
    traces = captures[1].read(0, 80).traces[:, :800]
    assert explained(traces, open_traces(tmp_path / "twin").read().traces) > 0.5


#: A loop with loads, stores and branches, and then one instruction in which both shares meet.
LATE_LEAK = """
    push {{r4-r7}}; movs r2, #12
    1:; ldr r4, [r1]; ldr r6, [r3]; eors r6, r4; str r6, [r0]; ldr r7, [r3, #4]; ldr r5, [r1, #16]
    eors r5, r7; str r5, [r0, #4]; ldr r6, [r3, #8]; eors r6, r7; subs r2, #1; bne 1b
    ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r7, [r3, #4]; .rept 8; nop; .endr
    eor.w r12, r6, r4; {}; eor.w r2, r7, r5; .rept 8; nop; .endr; eor.w r12, r6, r7
    pop {{r4-r7}}
"""


@pytest.mark.parametrize("name", ["Lite", pytest.param("Husky", marks=pytest.mark.exhaustive)])
@pytest.mark.catalogue
def test_a_leak_on_a_board_names_its_instruction_and_its_effect(name, asm_target):
    platform = {"Lite": "CWLITEARM", "Husky": "CWHUSKY"}[name]
    results = []
    for gap in ("nop", "eor.w r2, r6, r7"):
        image = asm_target(LATE_LEAK.format(gap), shares=2, platform=platform)
        chip = replace(load_model(image.platform.fitted_chip), noise=4)
        scope = capture.SimulatedScope(capture.Simulator(image, model=chip), name=name, seed=1)
        with capture.ChipWhisperer(image, scope=scope) as bench:
            results.append(
                analysis.tvla(capture.record(bench, plan="fixed-vs-random", fixed=bytes(16), n=300, seed=1))
            )
    first = results[0].findings[0]
    assert (first.instruction, first.effects[0]) == ("eor.w r2, r7, r5", "operand-b")
    assert first.file.endswith("target.S") and 1 <= first.uncertainty <= 3
    assert "likely operand B, after the instruction" in first.description
    assert not results[1].findings


def test_stored_traces_and_their_firmware_name_the_look_up(cli, asm_target, tmp_path):
    """The scope began 40 samples late, and the traces do not say so. The classes differ in one byte."""
    table = ", ".join(str(value * 77 % 256) for value in range(256))
    code = f"""movs r2, #12; 1:; ldr r4, [r1]; ldr r6, [r1, #8]; eors r6, r4; str r6, [r0]; ldr r5, [r1, #4]
        eors r5, r6; str r5, [r0, #4]; subs r2, #1; bne 1b; adr r2, 2f; ldrb r4, [r1, #15]
        .rept 8; nop; .endr; ldrb r5, [r2, r4]; .rept 9; nop; .endr; bx lr; .balign 4; 2:; .byte {table}"""
    image = asm_target(code, key_bytes=0, random_bytes=0)
    inputs = np.random.default_rng(1).integers(0, 256, (400, 16), np.uint8)
    groups = np.arange(len(inputs)) % 2
    inputs[groups == 0, 15] = 0
    like = open_traces(np.zeros((len(inputs), 1200)), inputs=inputs)
    traces = capture.replay(capture.Simulator(image, model="stm32f3"), like, seed=1).read().traces
    np.savez(tmp_path / "set.npz", traces=traces[:, 40:], inputs=inputs, groups=groups)
    status, out, _ = cli("tvla", "set.npz", "--firmware", image.save(tmp_path / "built")[0], "--json")
    named = {finding["instruction"]: finding for finding in out["findings"] if "target.S" in finding["file"]}
    assert status == 1 and set(named) == {"ldrb r4, [r1, #0xf]", "ldrb r5, [r2, r4]"}
    look_up = named["ldrb r5, [r2, r4]"]
    assert look_up["effects"] and look_up["uncertainty"] <= 3
    assert named["ldrb r4, [r1, #0xf]"]["line"] == look_up["line"] - 4


def test_a_sam4s_takes_a_cycle_more_than_the_nominal_count_over_a_byte_wise_look_up(asm_target):
    """The loop of TinyAES's SubBytes. NewAE's traces of a SAM4S repeat every 11 cycles there."""
    cycles = {}
    for platform in ("CWLITEARM", "CWHUSKY"):
        for count in (2, 3):
            code = f"""mov r2, r0; movs r3, #{count}; mov r12, r3; .balign 8
                1:; ldrb.w r3, [r0, r12, lsl #2]; ldrb r3, [r2, r3]; strb.w r3, [r0, r12, lsl #2]
                subs.w r12, r12, #1; cmp.w r12, #0; bne 1b"""
            bench = capture.Simulator(asm_target(code, platform=platform))
            cycles[platform, count] = bench.run(KEY, KEY).cycles
    assert [cycles[name, 3] - cycles[name, 2] for name in ("CWLITEARM", "CWHUSKY")] == [10, 11]


def two_rounds(variant, **options):
    bench = capture.Simulator(firmware.build("gift64", variant=variant), model="stm32f3", **options)
    return bench, capture.record(bench, n=100, key=KEY, window="rounds:1-2", seed=1)


def misses(located, source, cut):
    """Those of some samples for which `located` names an instruction that is further off than it says."""
    wrong = []
    for sample in range(40, located.samples - 40, 97):
        origin = located.explain(sample)
        reach = 4 * (origin.uncertainty + source.explain(0).uncertainty)
        near = {source.explain(cut + at).instruction for at in range(sample - reach, sample + reach)}
        if origin.instruction not in near:
            wrong.append(sample)
    return wrong


def test_a_simulated_chip_is_replayed_exactly_even_after_a_cut():
    """Only the replay has what rings on from before the window."""
    bench, source = two_rounds("table", noise=0)
    for traces in (source, analysis.crop(source, "333:")):
        assert explained(traces.read().traces, capture.replay(bench, traces).read().traces) > 0.99


@pytest.mark.catalogue
def test_traces_that_do_not_say_where_they_begin_are_placed_by_their_data():
    bench, source = two_rounds("table")
    batch = source.read()
    bare = open_traces(batch.traces[:, 1000:2000], inputs=batch.inputs)
    assert not misses(capture.locate(bare, bench.image, key=KEY), source, 1000)


def test_masked_traces_are_placed_only_if_their_start_is_known():
    bench, source = two_rounds("masked-c")
    assert not misses(capture.locate(analysis.crop(source, "300:"), bench.image), source, 300)
    batch = source.read()
    bare = open_traces(batch.traces[:, 300:], inputs=batch.inputs, keys=batch.keys)
    with pytest.raises(MasklabError, match="first_sample"):
        capture.locate(bare, bench.image)
    blank = open_traces(np.zeros((100, 4000)), inputs=batch.inputs, keys=batch.keys)
    from_trigger = capture.replay(bench, blank, seed=1).read().traces
    whole = capture.locate(open_traces(from_trigger, inputs=batch.inputs, keys=batch.keys), bench.image)
    late = open_traces(from_trigger[:, 1000:], inputs=batch.inputs, keys=batch.keys)
    assert capture.locate(late, bench.image, first_sample=1000).explain(500) == whole.explain(1500)


@pytest.mark.parametrize(("name", "platform"), [("Lite", "CWLITEARM"), ("Husky", "CWHUSKY")])
def test_a_simulated_scope_has_the_effects_of_its_own_chip(name, platform):
    image = firmware.build("gift64", platform=platform)
    scope = capture.SimulatedScope(capture.Simulator(image), name=name)
    assert scope.device.effects == capture.Simulator(image, model=image.platform.fitted_chip).device.effects
    assert "store-state" not in scope.device.model.weights


class FlashScope(capture.SimulatedScope):
    """Every third cycle draws more current and has five times the noise, as when a chip reads its flash."""

    def _convert(self, level):
        reads = np.arange(len(level)) // 4 % 3 == 0
        return super()._convert(level + reads * (self._random.normal(200, 30, len(level))))


@pytest.mark.catalogue
def test_a_model_has_the_noise_of_the_quiet_cycles_so_that_it_hides_no_leak(aes):
    model = replace(load_model("stm32f3"), noise=6)
    scope = FlashScope(capture.Simulator(aes, model=model), name="Lite", seed=1)
    with capture.ChipWhisperer(aes, scope=scope, gain=25) as bench:
        source = capture.record(bench, plan="fixed-vs-random", n=300, window="rounds:1-2", seed=1)
        assert capture.fit(source, aes).model.noise == pytest.approx(6, rel=0.2)
