"""The verifier, against brute force and against TVLA."""

import itertools
import random

import numpy as np
import pytest
from helpers import SHARES_IN_REGISTERS, SINGLE_EFFECTS, random_rows, verify

from masklab import analysis, capture, firmware, masking
from masklab.capture.inputs.calls import Calls, Operation
from masklab.core import MasklabError
from masklab.core.isa.instruction import PC
from masklab.core.leakage.model import MODELS
from masklab.core.symbolic.calls import search
from masklab.core.symbolic.solving import Budget
from masklab.masking.algebra import Algebra
from masklab.masking.proof.expressions.arithmetic import Arithmetic
from masklab.masking.proof.expressions.numbers import computed
from masklab.masking.proof.machine.inputs import TermInputs, free_witnesses
from masklab.masking.proof.machine.paths import Lister, paths_of
from masklab.masking.proof.machine.symbolic_cpu import SymbolicCpu


@pytest.fixture
def gadget(asm_target):
    return lambda code: asm_target(f"{SHARES_IN_REGISTERS}; {code}; MASKLAB_END", shares=2)


def random_bits(seed):
    """An algebra, and bits as forms and as truth tables indexed by 3 secrets and then by 6 masks."""
    choose, algebra, rows = random.Random(seed), Algebra(), np.arange(512).reshape(8, 64)
    masks = [(algebra.mask(), (rows >> i) & 1) for i in range(6)]
    secrets = [
        (algebra.secret(sum(((w >> i) & 1) << w for w in range(64))), (rows >> (6 + i)) & 1) for i in range(3)
    ]
    bits = [*masks, *((m[0] ^ s[0], m[1] ^ s[1]) for m, s in zip(masks, secrets, strict=False))]
    for _ in range(30):
        (p, x), (q, y) = choose.choice(bits), choose.choice(bits)
        bits.append(choose.choice([(p ^ q, x ^ y), (p ^ q ^ 1, x ^ y ^ 1), (algebra.multiply(p, q), x & y)]))
    return algebra, bits


def test_probabilities_are_those_that_brute_force_gives():
    outcomes = []
    for seed in range(300):
        algebra, bits = random_bits(seed)
        for form, table in bits:
            if (chances := algebra.chances(form)) is not None:
                columns = [algebra.witness(secret) for secret in chances.secrets]
                found = [
                    chances.table[sum(((c >> w) & 1) << i for i, c in enumerate(columns))] for w in range(8)
                ]
                assert found == table.mean(axis=1).tolist()
                outcomes.append(len(set(found)) > 1)
    assert len(outcomes) > 11_000 and 1000 < sum(outcomes) < 9000


def test_words_that_expose_nothing_have_one_joint_distribution():
    outcomes = []
    for seed in range(1200):
        algebra, bits = random_bits(seed)
        for count in (2, 2, 3, 3, 4, 6):
            forms, tables = zip(*random.Random(seed + len(outcomes)).sample(bits, count), strict=True)
            if (exposed := algebra.exposed_secrets(forms)) is not None:
                words = np.sort(sum(table << i for i, table in enumerate(tables)), axis=1)
                varies = any((algebra.witness(form) & 255) not in (0, 255) for form in exposed)
                assert varies == (words != words[0]).any()
                outcomes.append(varies)
    assert min(outcomes.count(True), outcomes.count(False)) > 50


INSTRUCTIONS = [
    *(
        f"{op} {{d}}, {{a}}, {{b}}{{shift}}"
        for op in ("eor.w", "eor.w", "eor.w", "and.w", "orr.w", "bic.w", "orn")
    ),
    *(
        f"{op} {{d}}, {{a}}"
        for op in ("mov", "mvn.w", "rev.w", "rev16.w", "revsh.w", "rbit", "uxtb.w", "sxth.w")
    ),
    *("eors {d}, {a}", "lsls {d}, {a}, #3", "movs {d}, #5", "movw {d}, #77", "movt {d}, #3", "nop"),
    *("and.w {d}, {a}, #0xff00ff", "ubfx {d}, {a}, #3, #9", "sbfx {d}, {a}, #7, #2", "bfi {d}, {a}, #5, #7"),
    *("ldr.w {d}, [r1, #{word}]", "ldr {d}, [r0, #{word}]", "ldr {d}, [r3, #8]", "ldrsb {d}, [r1, #{byte}]"),
    *(
        "ldr {d}, [r1, #{byte}]",
        "str {a}, [r0, #{word}]",
        "strb {a}, [r0, #{byte}]",
        "strh {a}, [r0, #{byte}]",
    ),
    *(
        "push {{r4, r6}}; pop {{r5, r7}}",
        "strd {a}, {b}, [r0, #8]",
        "str {a}, [r0, r9]",
        "ldrd r4, r7, [r1, #12]",
    ),
    *("cmp r9, #0; ite eq; eoreq {d}, {a}; movne {d}, {b}", "teq.w r2, r2, ror #1", "lsl.w {d}, {a}, r2"),
]
CONDITIONS = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]
ARITHMETIC = [
    *("add.w {d}, {a}, {b}{shift}", "subs {d}, {a}, {b}", "rsb {d}, {a}, #9", "mla {d}, {a}, r2, {b}"),
    *(
        "adcs {d}, {a}",
        "sbcs.w {d}, {a}, {b}{shift}",
        "rrxs {d}, {a}",
        "mrs {d}, apsr",
        "msr apsr_nzcvq, {a}",
    ),
    *("mls {d}, {a}, {b}, r4", "smlabt {d}, {a}, {b}, r5", "clz {d}, {a}", "pkhbt {d}, {a}, {b}, lsl #5"),
    *(f"{op} r4, r6, {{a}}, {{b}}" for op in ("umull", "smull", "umlal", "smlal", "umaal")),
    *(f"and r12, {{b}}, #63; {op}s.w {{d}}, {{a}}, r12" for op in ("lsl", "lsr", "asr", "ror")),
    *(f"cmp {{a}}, {{b}}; it {code}; add{code} {{d}}, {{a}}, #7" for code in CONDITIONS),
    *("it cs; cmpcs {a}, {b}", "ands {d}, {a}, #0x80000000", "ldr {d}, [r1, #{word}]; eor {d}, {a}"),
    *("and r12, {a}, #15; ldrb {d}, [r3, r12]", "and r12, {a}, #3; ldr {d}, [r1, r12, lsl #2]"),
    *("vmov s3, {a}; vmov s4, {b}; vmov r4, r7, s3, s4", "sdiv {d}, {a}, {b}"),
]


def random_code(seed, count, instructions=INSTRUCTIONS):
    choose, lines = random.Random(seed), []
    for _ in range(count):
        d, a, b = (f"r{choose.randrange(4, 8)}" for _ in "dab")
        shift = choose.choice(["", "", ", ror #7", ", lsl #1", ", lsr #12", ", asr #20"])
        offsets = {"word": 4 * choose.randrange(8), "byte": choose.randrange(28)}
        lines.append(choose.choice(instructions).format(d=d, a=a, b=b, shift=shift, **offsets))
    return "; ".join(lines)


def numbers_of(terms, inputs, device, ram):
    """The number of each term that has one, for the shares and random words of a real call."""
    values, buffers = {}, {buffer.name: buffer for buffer in device.buffers}
    for leaf, term in inputs.leaves.items():
        words = [ram[(start + leaf.offset - device.ram.start) // 4] for start in buffers[leaf.buffer].shares]
        values[term] = int(words[-1] if leaf.share else words[0] ^ words[1])
    for term in terms.made:
        sources = [values.get(source) if source.varying else source.constant for source in term.inputs]
        if sources and None not in sources and term.op != "opaque":
            values[term] = computed(term.op, term.detail, sources)
    return values


@pytest.mark.parametrize("seed", range(16))
def test_terms_have_the_values_that_unicorn_computes(seed, asm_target):
    code = random_code(seed, 120, INSTRUCTIONS + ARITHMETIC)
    start = f"movs r2, #11; {SHARES_IN_REGISTERS}; MASKLAB_END"
    image = asm_target(f".fpu fpv4-sp-d16; {start}; {code}", shares=2)
    bench, snapshots = capture.Simulator(image), []
    execution = capture.single_step(bench)
    device = execution.device
    (path,) = paths_of(next(search(Lister(device, Budget(100_000)))), device)
    board = bench.device.boot()
    for address in {step.address for step in path.steps if not step.in_it_block}:
        board.watch(address, snapshots.append)
    values = {name: random_rows(seed + len(name), 1, 16) for name in ("key", "input")}
    target = bench.device.client(board)
    target.send(Calls.split_into_shares(values, image.layout, np.random.PCG64(seed)))
    target.execute(Operation(image.window))

    registers = {one.registers[PC] & ~1: one.registers for one in snapshots}
    terms = Arithmetic()
    inputs = TermInputs(terms, free_witnesses(device), {}, (), ())
    machine, held = SymbolicCpu(execution, path, terms, inputs), []
    for step in path.steps:
        held += [
            (term, registers[step.address][r])
            for r in range(13)
            if r in machine._held and (term := machine._held[r].term).shared and not step.in_it_block
        ]
        machine.run(step)
    numbers = numbers_of(terms, inputs, device, np.frombuffer(snapshots[0].ram, "<u4"))
    assert sum(term in numbers for term, _ in held) > 300
    for term, value in held:
        assert numbers.get(term, value) == value and (value & ~term.varying) == term.constant


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SINGLE_EFFECTS)
def test_each_effect_is_refuted_in_exactly_the_models_that_have_it(name, model, gadget):
    first_model, code = SINGLE_EFFECTS[name]
    result = verify(gadget(code), model)
    assert result.leak is (list(MODELS).index(model) >= list(MODELS).index(first_model))
    if model == first_model:
        assert {effect for flaw in result.findings for effect in flaw.effects} == {name.split()[0]}


@pytest.mark.catalogue
def test_verify_and_tvla_agree_on_random_instructions(asm_target):
    """TVLA sums a word's bits, so a lone bit can hide from it. It must never see more than `verify`.

    The output is cleared first, since a counterexample lists only the effects within one call.
    """
    verdicts, clearing = [], "; ".join(f"str r2, [r0, #{offset}]" for offset in range(0, 32, 4))
    for seed, (model, rules) in zip(
        range(60), itertools.cycle(itertools.product(["pipeline", "strict"], ["maps", "uelmo", "wide-loads"]))
    ):
        code = f"{clearing}; {SHARES_IN_REGISTERS}; {random_code(seed, 5)}; str r4, [r0]; MASKLAB_END"
        bench = capture.Simulator(asm_target(code, shares=2), model=model, rules=rules)
        exact = masking.verify(capture.single_step(bench))
        tested = analysis.tvla(capture.campaign(bench, n=20_000, seed=1))
        seen = {(finding.address, effect) for finding in tested.findings for effect in finding.effects}
        refuted = {(flaw.instruction.address, effect) for flaw in exact.findings for effect in flaw.effects}
        # Where single bits leak, so may pairs of them. `verify` then names only the single bits.
        flawed = {address for address, _ in refuted}
        seen -= {(address, "bit-interaction") for address in flawed}
        assert seen <= refuted, seed
        measurable = {pair for pair in refuted if pair[1] != "bit-interaction"}
        verdicts.append((bool(measurable), measurable == seen))
    assert sum(same for _, same in verdicts) >= 57 and 10 < sum(leak for leak, _ in verdicts) < 50


def test_a_counterexample_names_two_instructions_and_its_inputs_leak(gadget):
    image = gadget("and.w r9, r6, r4; ldr r7, [r3, #12]; and.w r9, r6, r5")
    (flaw,) = verify(image, "overwrite").findings
    assert (flaw.previous.text, flaw.instruction.text) == ("and.w r9, r6, r4", "and.w r9, r6, r5")
    assert (flaw.previous.line, flaw.instruction.line, flaw.chances) == (13, 15, (0, 0.5))
    bench = capture.Simulator(image, model="overwrite", noise=0)
    means = []
    for data in flaw.inputs:
        batch = capture.record(
            bench, plan="fixed-vs-random", n=4000, key=data["key"], fixed=data["input"], seed=1
        ).read()
        means.append(batch.traces[batch.groups == 0, -1].mean())
    assert means[1] - means[0] == pytest.approx(32 * 0.5, abs=1.5)


@pytest.mark.parametrize(("apart", "tvla_sees"), [(24, True), (11, False)])
def test_both_shares_in_one_word_break_a_rule_that_tvla_sees_at_some_distances(apart, tvla_sees, gadget):
    image = gadget(
        f"uxtb r9, r4; eor.w r12, r7, r8; lsl.w r10, r5, #{apart}; eor.w r12, r7, r8; orr.w r11, r9, r10"
    )
    assert analysis.tvla(capture.campaign(capture.Simulator(image), n=20_000, seed=1)).leak is tvla_sees
    assert [flaw.effects for flaw in verify(image).findings] == [("bit-interaction",)]
    assert verify(image, "overwrite").leak is False


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("cmp r4, #0; beq 1f; nop; 1:", "a branch depends on a share"),
        ("lsls r6, r4, #1; it cs; ldrcs r7, [r3]", "a condition depends on a share"),
        ("cbz r4, 1f; nop; nop; 1:", "a branch depends on a share"),
        ("and r9, r4, #3; ldr r9, [r3, r9]", "may be unaligned"),
        ("udiv r9, r4, r6", "the time of an instruction depends on a share"),
        ("qadd r9, r4, r5", "a word of arithmetic on shares"),
        ("ldr r9, =masklab_output; ldr r10, [r9]; MASKLAB_END; eor r4, r5; str r4, [r9]", "earlier calls"),
        (
            "ldr r9, =masklab_output; ldr r10, [r9]; eor r8, r4, r6; MASKLAB_END;"
            " cmp r8, #0; beq 1f; nop; 1: str r4, [r9]",
            "what earlier calls left in the output buffer",
        ),
        ("nop", "nothing to prove"),
    ],
)
def test_what_cannot_be_followed_is_unknown_and_never_proved(code, reason, gadget):
    result = verify(gadget(code), "value")
    assert (result.leak, result.verdict) == (None, "unknown") and reason in result.unproved[0].description


def test_a_computation_that_cannot_be_cut_ends_as_unknown(source, monkeypatch):
    monkeypatch.setattr("masklab.masking.proof.checks.cuts._MAX_WORK", 1000)
    monkeypatch.setattr("masklab.masking.proof.checks.quick.ask", lambda *_: 0)
    text = "def circuit(c):\n    a, b, d = c.input(3)\n    c.output(a & b & d)"
    result = verify(firmware.build(source(text, "deep.py")))
    assert result.leak is None and any("too large" in flaw.description for flaw in result.unproved)


def test_a_leak_before_an_unknown_is_still_found():
    result = verify(firmware.build("aes128", variant="table"), window="all")
    assert result.leak and "not masked" in result.summary


def test_gadgets_in_c(c_target, compiler):
    body = """const uint32_t *x = (const uint32_t *)input, *r = (const uint32_t *)random;
        uint32_t *y = (uint32_t *)output;
        for (int i = 0; i < 2; i++) {
            uint32_t sum = r[0] ^ (x[4 * i] & x[1]);
            KEEP(sum);
            y[4 * i] = sum ^ (x[4 * i] & x[5]);
        }"""
    sound = c_target(body, "#define KEEP MASKLAB_KEEP", shares=2, compiler=compiler)
    regrouped = c_target(body, "#define KEEP(x)", shares=2, compiler=compiler)
    assert (verify(sound, "value").leak, verify(sound).leak) == (False, True)
    tested = analysis.tvla(capture.campaign(capture.Simulator(regrouped, model="value"), n=5000, seed=1))
    assert verify(regrouped, "value").leak is tested.leak


def test_the_published_aes_is_refuted_even_on_values():
    bench = capture.Simulator(firmware.build("aes128", variant="masked-paper"), model="value")
    exact, tested = (
        masking.verify(capture.single_step(bench)),
        analysis.tvla(capture.campaign(bench, n=2000, seed=1)),
    )
    assert tested.leak and {f.instruction.address for f in exact.findings} >= {
        f.address for f in tested.findings
    }


def test_the_command(cli, source):
    status, out, _ = cli("verify", "giftb64", "--variant", "masked-paper", "--window", "rounds:2", "--json")
    finding = out["findings"][0]
    assert (status, out["leak"], finding["round"]) == (1, True, 2) and out["assumptions"]
    assert finding["previous"]["address"] < finding["address"] and finding["file"].endswith("_asm.S")
    status, out, _ = cli(
        "verify", "giftb64", "--variant", "masked-paper", "--window", "rounds:2", "--model", "value"
    )
    assert status == 0 and out.startswith("Proved") and "Assumptions" in out
    path = source(
        ".syntax unified\n.global masklab_target\nmasklab_target: ldr r1, [r1]; udiv r1, r1, r1; bx lr\n",
        "a.S",
    )
    status, out, _ = cli("verify", path, "--shares", 2)
    assert status == 3 and "Unproved: the time of an instruction" in out


def test_limits(asm_target, monkeypatch):
    monkeypatch.setattr("masklab.capture.stepping.MAX_STEPS", 1000)
    with pytest.raises(MasklabError, match="too many to follow"):
        verify(asm_target("ldr r4, =600; 1:; subs r4, #1; bne 1b"))
    with pytest.raises(MasklabError, match="single_step"):
        masking.verify(firmware.build("gift64"))
