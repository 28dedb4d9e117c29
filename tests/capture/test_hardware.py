"""The ChipWhisperer bench, on the real `chipwhisperer` package and stand-in scopes with faults."""

import gc
import pickle
from dataclasses import replace

import numpy as np
import pytest
from faulty_scopes import FAULTS, PLATFORM_OF, FaultyScope, bench_on
from helpers import KNOWN_ANSWERS, external

from masklab import analysis, capture, core, firmware
from masklab.capture.hardware.alignment_check import find_shifts
from masklab.capture.hardware.connection import ATTEMPTS
from masklab.core import MasklabError, ciphers

pytestmark = pytest.mark.usefixtures("quick_usb")
KEY, PLAIN, SEALED = KNOWN_ANSWERS[0][1:]
QUIET = {"noise": 0}
#: It leaves nothing in memory that the next call meets, so a trace depends only on its own input.
FORGETFUL = "ldr r4, [r1]; .rept 20; eor r5, r4, r4, ror #3; ror r4, r5, #7; .endr"


def forgetful(asm_target, platform="CWLITEARM", **options):
    sizes = {"key_bytes": 0, "input_bytes": 4, "output_bytes": 1, "random_bytes": 0}
    return asm_target(FORGETFUL, platform=platform, **sizes, **options)


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
@pytest.mark.parametrize("name", [*PLATFORM_OF, "HuskyPlus"])
def test_each_scope_captures_masked_firmware(name, protocol, tmp_path):
    bench, _ = bench_on(name, variant="masked-c", protocol=protocol)
    run, modelled = bench.run(KEY, PLAIN), capture.Simulator(bench.image).run(KEY, PLAIN).cycles
    assert run.output.hex() == SEALED and 0 < run.cycles - modelled < 150
    traces = capture.record(bench, plan="fixed-vs-random", n=24, seed=1, out=tmp_path / "set")
    batch, setup, bits = traces.read(), traces.meta["bench"]["setup"], traces.meta["adc"]["bits"]
    assert (batch.outputs == ciphers.get("gift64").encrypt(batch.keys, batch.inputs)).all()
    assert batch.traces.dtype == np.int16 and bits == {"Nano": 8, "Lite": 10, "Pro": 10}.get(name, 12)
    assert set(batch.lengths.tolist()) == {run.cycles * traces.meta["samples_per_cycle"]}
    assert 0 <= traces.samples - batch.lengths[0] <= 8 and (setup["segments"] > 1) is name.startswith("Husky")
    if name != "Nano":
        assert 0.5 < np.abs(batch.traces / 2 ** (bits - 1) - 1).max() < 1
    simulated = capture.record(capture.Simulator(bench.image), plan="fixed-vs-random", n=24, seed=1).read()
    assert (simulated.inputs == batch.inputs).all() and (simulated.groups == batch.groups).all()


@pytest.mark.parametrize("name", ["Nano", "Lite", "Husky"])
@pytest.mark.catalogue
def test_cpa_recovers_the_key_from_a_window_of_rounds(name):
    bench, _ = bench_on(name, "aes128", variant="table")
    traces = capture.record(bench, n=200, window="rounds:1", seed=1)
    assert traces.samples < traces.meta["bench"]["setup"]["trigger"] / 7
    result = analysis.cpa(traces)
    assert result.confirmed and result.key == traces.read(0, 1).keys.tobytes()
    assert "simulated" in result.summary


@pytest.mark.parametrize("name", ["Nano", "Lite"])
def test_a_later_window_holds_its_rounds(name):
    bench, _ = bench_on(name, "gift128", gain=None if name == "Nano" else 25, scope=QUIET)
    whole, part = (capture.record(bench, n=4, window=window, seed=1) for window in ("cipher", "rounds:21-22"))
    per_cycle, setup = whole.meta["samples_per_cycle"], part.meta["bench"]["setup"]
    assert (part.read(1).traces == whole.read(1).traces[:, setup["offset"] :][:, : part.samples]).all()
    exact = capture.record(capture.Simulator(bench.image), n=1)
    starts, harness = dict(map(reversed, exact.round_starts())), setup["trigger"] / per_cycle - exact.samples
    assert setup["offset"] / per_cycle < starts[21] + harness and part.samples < whole.samples / 7
    assert (setup["offset"] + part.read().lengths[0]) / per_cycle > starts[23] + harness / 2


@pytest.mark.catalogue
def test_marks_in_the_users_code_narrow_the_window(asm_target):
    waits = ".rept 300; nop; .endr"
    bench, _ = bench_on("Lite", asm_target(f"{waits}; MASKLAB_BEGIN; {FORGETFUL}; MASKLAB_END; {waits}"))
    traces = capture.record(bench, plan="fixed-vs-random", n=200, seed=1)
    assert set(traces.read().lengths.tolist()) == {4 * 42} and analysis.tvla(traces).leak is True


def test_several_windows_join_into_the_trace_of_a_longer_buffer():
    image = firmware.build("gift64", variant="table")
    short, long = (
        capture.record(bench_on(name, image, gain=25, scope=QUIET)[0], n=5, seed=1)
        for name in ("Lite", "Pro")
    )
    assert [traces.meta["bench"]["setup"]["windows"] for traces in (short, long)] == [2, 1]
    length = long.read().lengths[0]
    assert (short.read(1).traces[:, 200:length] == long.read(1).traces[:, 200:length]).mean() > 0.999


def test_the_nano_refuses_a_window_past_its_buffer():
    bench, _ = bench_on("Nano", "gift128", variant="table")
    with pytest.raises(MasklabError, match=r"records only the first 50,000; .* rounds:1-3"):
        capture.record(bench, n=1)
    assert capture.record(bench, n=1, window="rounds:1-3").samples < 8000


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
@pytest.mark.catalogue
def test_long_messages_pass_through_the_128_byte_buffer(protocol):
    bench, scope = bench_on("Lite", "gift-cofb", variant="masked-c", protocol=protocol)
    feed, sizes = scope._serial._feed, []
    scope._serial._feed = lambda data: (sizes.append(len(data)), feed(data))[1]
    message, ad = bytes(range(256)) * 4, bytes(1000)
    sealed = bench.run(KEY, message, nonce=KEY, ad=ad).output
    assert (
        sealed
        == ciphers.get("gift-cofb").encrypt(bytes.fromhex(KEY), bytes.fromhex(KEY), ad, message).tobytes()
    )
    assert bench.run(KEY, sealed, nonce=KEY, ad=ad, decrypt=True).output == message and max(sizes) <= 126
    assert bench.run(KEY, sealed[:-1] + b"?", nonce=KEY, ad=ad, decrypt=True).output is None
    with pytest.raises(MasklabError, match="breaks off"):  # the control: a longer reply overflows
        bench.device.connection.target.command("Q", bytes(200), 200)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("name", "protocol"), [("Lite", "2.1"), ("Husky", "2.1"), ("Pro", "1.1")])
@pytest.mark.catalogue
def test_faults_change_no_row(name, protocol, fault):
    """Without noise, a trace that met another row's input would differ."""
    image = firmware.build("gift64", platform=PLATFORM_OF[name], protocol=protocol)
    bench, scope = bench_on(name, image, gain=25, scope=QUIET)
    options = {"plan": "fixed-vs-random", "n": 70, "seed": 1}
    clean, faulty = capture.record(bench, **options).read(), capture.campaign(bench, **options)[0]
    scope.rates = {fault: 0.03 if fault in FAULTS[:7] else 0.8 if name == "Husky" else 0.1}
    if name == "Husky" and fault in FAULTS[7:]:  # only its first batch of segments
        scope._strikes = lambda struck: (
            struck == fault and not scope.injected[fault] and not scope.injected.update([fault])
        )
    batch = faulty.read()
    for column, values in clean.columns().items():
        assert (getattr(batch, column) == values).all(), column
    assert (batch.traces[:, 200:1000] == clean.traces[:, 200:1000]).all()
    assert len(np.unique(batch.traces[batch.groups == 1, 200:1000], axis=0)) == batch.groups.sum()
    tally = faulty.meta["tally"]
    assert scope.injected[fault] and sum(tally["retries"].values()) == sum(tally["causes"].values()) > 0


def test_retries_and_clipping_are_counted_by_class(asm_target):
    """Only the fixed input, of all ones, has a word that clips, and only its frames are lost."""
    image = asm_target("ldr r4, [r1]; .rept 9; nop; .endr", key_bytes=0, input_bytes=4, random_bytes=0)
    ones, lost = b"\xff" * 4, []
    bench, scope = bench_on("Lite", image, gain=25, scope=QUIET)
    (source,) = capture.campaign(bench, n=90, fixed=ones, seed=1)
    feed = scope._serial._feed

    def lossy(data):
        if ones in data:
            lost.append(data)
        return b"" if ones in data and len(lost) % 2 else feed(data)

    scope._serial._feed, at = lossy, image.buffer("input").start
    scope.shape = lambda codes: codes * (scope._board._core.mem_read(at, 4) != ones)
    source.explain = lambda sample: None  # which would capture more, and lose more frames
    result = analysis.tvla(source)
    fixed = len(lost) // 2
    assert 30 < fixed < 60 and source.meta["tally"] == {
        "retries": {"fixed": fixed, "random": 0},
        "clipped": {"fixed": fixed, "random": 0},
        "causes": {"timeout": fixed},
    }
    assert {f"Clipped traces: {fixed} fixed, 0 random.", f"Their causes: {fixed} timeout."} <= set(
        result.notes
    )


@pytest.mark.parametrize("name", ["Lite", "Husky"])
def test_the_gain_avoids_clipping_unless_it_is_given(name):
    for gain, clips in ((None, False), (50, True)):
        bench, scope = bench_on(name, gain=gain)
        scope.device.noise = 600  # too loud for the default gain
        meta = capture.record(bench, n=20, seed=1).meta
        assert (meta["tally"]["clipped"]["random"] == 20) is clips and not meta["tally"]["causes"]
        assert meta["bench"]["setup"]["gain_db"] == 50 if clips else meta["bench"]["setup"]["gain_db"] < 22


def test_the_nano_draws_a_new_phase_when_it_clips():
    bench, scope = bench_on("Nano", scope={"shape": lambda codes: codes * 0})
    scope.reset_clock_phase = lambda: setattr(scope, "shape", None)
    assert capture.record(bench, n=5).meta["tally"]["clipped"]["random"] == 0


@pytest.mark.parametrize(
    ("state", "message"), [("mute", "does not answer"), ("noisy", "keeps sending unasked")]
)
def test_a_silent_or_noisy_target_ends_the_capture_and_keeps_the_traces(state, message, tmp_path):
    bench, scope = bench_on()
    with pytest.raises(
        MasklabError, match=f"{message}.*{ATTEMPTS} tries.* 64 traces are kept .* `resume=True`"
    ):
        capture.record(bench, n=200, out=tmp_path / "set", progress=lambda *_: setattr(scope, state, True))
    assert len(core.open_traces(tmp_path / "set")) == 64
    with pytest.raises(MasklabError, match=f"{message}.* after programming"):
        capture.ChipWhisperer(bench.image, scope=scope)


def test_a_dead_trigger_a_missing_clock_and_a_wrong_answer_are_refused(c_target):
    image = firmware.build("gift64")
    scope = FaultyScope(image)
    scope._on_pulse = lambda pulse: None
    with pytest.raises(MasklabError, match=r"sees no trigger.*TIO4"):
        capture.ChipWhisperer(image, scope=scope)
    scope = FaultyScope(image)
    scope.default_setup = lambda verbose: None
    with pytest.raises(MasklabError, match="runs on its own oscillator"):
        capture.ChipWhisperer(image, scope=scope)
    with pytest.raises(MasklabError, match="does not compute aes128"):
        bench_on("Lite", c_target("output[0] = 1;", cipher="aes128"))
    with pytest.raises(MasklabError, match="cortex-m3 is no board"):
        bench_on(platform="cortex-m3")


def test_the_target_is_programmed_only_if_it_runs_another_build(quick_usb, monkeypatch):
    wanted, real, programmers = firmware.build("gift64"), quick_usb.program_target, []
    monkeypatch.setattr(quick_usb, "program_target", lambda *a: (programmers.append(a[1].__name__), real(*a)))
    scope = FaultyScope(firmware.build("gift64", variant="table", protocol="1.1"))
    for _ in range(2):
        assert capture.ChipWhisperer(wanted, scope=scope).run(KEY, PLAIN).output.hex() == SEALED
    assert programmers == ["STM32FProgrammer"]
    boot_loader = scope.scopetype.serialstm32f
    boot_loader._load = lambda address, contents: None  # a flash that keeps its old contents
    with pytest.raises(MasklabError, match="another build, of gift64 fixsliced"):
        capture.ChipWhisperer(firmware.build("gift64", optimize="size"), scope=scope)
    with pytest.raises(MasklabError, match=r"cannot program the target .* is a CWLITEARM"):
        capture.ChipWhisperer(wanted, scope=FaultyScope(firmware.build("gift64", platform="CWHUSKY")))


def test_segments_give_the_same_rows_with_fewer_captures_and_are_dropped_if_they_mislead(asm_target):
    image, batches = forgetful(asm_target, "CWHUSKY"), []
    for counts_only_the_last in (False, True):
        bench, scope = bench_on("Husky", image, gain=25, scope=QUIET)
        if counts_only_the_last:
            on_pulse = scope._on_pulse
            scope._board.on_pulse = lambda pulse: (scope.adc.clear_trigger_count(), on_pulse(pulse))  # noqa: B023
        (source,) = capture.campaign(bench, n=130, seed=1)
        before = scope.captures
        batches.append(source.read().select(slice(1, None)))  # the first follows other commands
        assert scope.captures - before == (130 if counts_only_the_last else 3)
    assert (batches[0].traces == batches[1].traces).all() and (batches[0].lengths == batches[1].lengths).all()


@pytest.mark.catalogue
def test_10003_traces_come_back_as_10003_distinct_rows(asm_target, tmp_path):
    bench, scope = bench_on("Husky", forgetful(asm_target, "CWHUSKY"))
    scope.rates = {"lost reply byte": 0.0001}
    capture.record(bench, n=10_003, out=tmp_path / "set", seed=1)
    for name in ("traces", "inputs"):
        rows = np.load(tmp_path / f"set/{name}.npy")
        assert len(rows) == len(np.unique(rows, axis=0)) == 10_003
    assert scope.injected["lost reply byte"]


@pytest.mark.parametrize("switches", [0.5, 0.002], ids=["at random", "in long stretches"])
@pytest.mark.exhaustive
def test_a_two_level_offset_gives_no_leak_verdict(switches, asm_target):
    rng, level = np.random.default_rng(1), [0]

    def offset(codes):
        level[0] ^= rng.random() < switches
        return codes + 150 * level[0]

    sizes = {"key_bytes": 0, "input_bytes": 4, "output_bytes": 4, "random_bytes": 0}
    image = asm_target(FORGETFUL, shares=2, platform="CWHUSKY", **sizes)  # it touches one share only
    bench, _ = bench_on("Husky", image, gain=25, scope={"shape": offset})
    traces = capture.record(bench, plan="fixed-vs-random", n=1500, seed=1)
    means = traces.read().traces.mean(axis=1)
    assert 0.1 < (means > means.min() + 75).mean() < 0.9
    assert [analysis.tvla(traces, order=order).leak for order in (1, 2, 3)] == [False] * 3
    assert analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=400, masks_off=True, seed=1)).leak


@pytest.mark.catalogue
def test_tvla_streams_from_the_board_and_runs_its_control(asm_target):
    sizes = {"key_bytes": 0, "input_bytes": 4, "output_bytes": 4, "random_bytes": 0}
    bench, scope = bench_on("Husky", asm_target(FORGETFUL, shares=2, platform="CWHUSKY", **sizes))
    with bench:
        sources = capture.campaign(bench, n=300, seed=1)
        result = analysis.tvla(sources, jobs=2)
        assert (result.leak, result.control, len(result.runs)) == (False, True, 1)
        with pytest.raises(MasklabError, match="only once"):
            sources[0].read(0, 1)
        with pytest.raises(MasklabError, match="cannot be pickled"):
            pickle.dumps(sources[0])
        scope.shape = lambda codes: np.random.default_rng(scope.captures + len(scope._segments) * 99).normal(
            2000, 30, len(codes)
        )
        assert (
            "control is silent" in analysis.tvla(capture.campaign(bench, n=100, seed=1)).summary
        )  # no probe
        late = capture.campaign(bench, n=10)[0]
    with pytest.raises(MasklabError, match="bench is closed"):
        late.read()


def test_shifted_traces_are_noticed(asm_target):
    rng = np.random.default_rng(1)
    jitter = {"shape": lambda codes: np.roll(codes, rng.choice([0, 0, 0, 5]))}
    with pytest.raises(MasklabError, match=r"first 16 traces are shifted, by up to 5 samples"):
        capture.record(bench_on(variant="masked-c", scope=jitter)[0], n=1)
    bench, _ = bench_on("Lite", asm_target(FORGETFUL.replace("20", "200"), shares=2), scope=jitter)
    result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=100, seed=1))
    assert result.leak is None and "not aligned" in result.summary


@pytest.mark.parametrize("length", [1, 2, 12, 300, 5000])
def test_noise_and_offsets_are_no_shift(length):
    rng = np.random.default_rng(length)
    for _ in range(20):
        assert not find_shifts(rng.normal(0, 5, (16, length)) + rng.choice([0, 500], (16, 1))).any()
    assert not find_shifts(np.zeros((16, length))).any()


def test_alignment_on_real_captures():
    def shifts(name):
        return find_shifts(core.open_traces(external(f"traces/{name}")).read(0, 16).traces)

    assert not shifts("newae-projects/Tutorial_B5.cwp").any() and not shifts("course-aes/traces.npy").any()
    assert shifts("newae-projects/jittertime.cwp").any()
    traces = core.open_traces(external("traces/newae-projects/Tutorial_B5.cwp")).read(0, 16).traces
    traces[3], traces[9] = np.roll(traces[3], 4), np.roll(traces[9], -1)  # one whole cycle, and one sample
    assert {row: shift for row, shift in enumerate(find_shifts(traces)) if shift} == {3: 4, 9: -1}


def test_masks_come_from_the_system_unless_a_seed_is_given():
    bench, _ = bench_on(variant="masked-c", gain=25, scope=QUIET)
    first = capture.record(bench, n=3)
    again, seeded = (capture.record(bench, n=3, seed=first.meta["seed"]) for _ in range(2))
    assert (first.meta["masks"], seeded.meta["masks"]) == ("system", "seed")
    assert (again.read().traces == seeded.read().traces).all() and (
        first.read().inputs == again.read().inputs
    ).all()
    assert (first.read().traces != seeded.read().traces).mean() > 0.3


def test_a_temporary_set_is_removed():
    traces = capture.record(bench_on()[0], n=2)
    folder = traces.path
    del traces
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize(("name", "gain", "message"), [("Nano", 10, "is fixed"), ("Lite", 57, "-6.5 to 56")])
def test_a_gain_that_the_scope_lacks(name, gain, message):
    with pytest.raises(MasklabError, match=message):
        bench_on(name, gain=gain)


def test_a_shorter_buffer_than_the_models_is_respected():
    image = firmware.build("gift64")
    scope = FaultyScope(image)
    scope._model, scope.adc.oa.hwMaxSamples = replace(scope._model, buffer=1000), 1000
    assert (
        capture.record(capture.ChipWhisperer(image, scope=scope), n=2).meta["bench"]["setup"]["windows"] == 4
    )
