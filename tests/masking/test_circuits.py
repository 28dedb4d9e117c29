"""Users' circuits and the gadgets, from Python to masked machine code."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from helpers import verify

from masklab import analysis, capture, firmware
from masklab.core import MasklabError
from masklab.masking import anneal
from masklab.masking.ciphers.aes.sbox import GATES
from masklab.masking.ciphers.aes.sbox_orders import ORDERS
from masklab.masking.gadgets import GADGETS

ONES = 0xFFFFFFFF
TOFFOLI = "def circuit(c):\n    t, a, b = c.input(3)\n    c.output(t ^ (a & b), b ^ (a.ror(3) | t))"


class Number(int):
    """The words of a circuit, as plain integers."""

    def ror(self, count):
        return Number((int(self) >> count % 32 | int(self) << 32 - count % 32) & ONES)

    def rol(self, count):
        return self.ror(-count)

    def swap_bytes(self):
        return Number(int.from_bytes(self.to_bytes(4, "little"), "big"))

    def refresh(self):
        return self


for name in ("xor", "and", "or", "lshift", "rshift", "invert"):
    operator = getattr(int, f"__{name}__")
    setattr(Number, f"__{name}__", lambda *words, operator=operator: Number(operator(*words) & ONES))


class Evaluation:
    def __init__(self, text, key, data):
        self.input, self.key = (
            lambda count, row=row: [Number(word) for word in row.view("<u4").tolist()] for row in (data, key)
        )
        namespace = {}
        exec(text, namespace)
        namespace["circuit"](self)

    def output(self, *words):
        self.result = np.array(words, "<u4").tobytes()


def random_circuit(seed, gates):
    choose, lines, names = random.Random(seed), [], ["x0", "x1", "x2", "x3", "k0", "k1"]
    for index in range(gates):
        a, b = choose.choice(names), choose.choice(names[-24:])
        constant = choose.choice([0, ONES, 0xFF00, 0x55555555, 0x80000001, choose.getrandbits(32)])
        turn, operator = choose.randrange(33), choose.choice("^^^&|")
        forms = [f"{a} {operator} {b}", f"{a} {operator} ~{b}.ror({turn})", f"~{a}.rol(8) {operator} {b}"] * 2
        forms += [f"{a} {operator} {constant}", f"{a} << {turn}", f"{a} >> {turn}", f"{a}.refresh()"]
        forms += [f"{a}.swap_bytes()", f"{a}.ror({turn}).swap_bytes().ror(16)"]
        lines.append(f"t{index} = {choose.choice(forms)}")
        names.append(f"t{index}")
    outputs = ", ".join([*names[-4:], *choose.sample(names, gates // 5), "7"])
    body = ["x0, x1, x2, x3 = c.input(4)", "k0, k1 = c.key(2)", *lines, f"c.output({outputs})"]
    return "\n    ".join(["def circuit(c):", *body])


def check_outputs(text, image):
    batch = capture.record(capture.Simulator(image), n=20, seed=1).read()
    for key, data, output in zip(batch.keys, batch.inputs, batch.outputs, strict=True):
        assert output.tobytes() == Evaluation(text, key, data).result


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("variant", ["fixsliced", "masked-paper"])
def test_random_circuits_compute_what_python_does(variant, seed, source):
    text = random_circuit(seed, gates=20 + 15 * seed)
    check_outputs(text, firmware.build(source(text, "random.py"), variant=variant))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("variant", "model"), [("masked", "pipeline"), ("masked-strict", "strict")])
@pytest.mark.catalogue
def test_random_circuits_are_hardened(variant, model, seed, source):
    text = random_circuit(100 + seed, gates=10 + 5 * seed)
    image, rules = (
        firmware.build(source(text, "random.py"), variant=variant),
        ("maps", "wide-loads")[seed % 2],
    )
    check_outputs(text, image)
    result = analysis.tvla(
        capture.campaign(capture.Simulator(image, model=model, rules=rules), n=5000, seed=1)
    )
    assert (result.leak, result.control) == (False, True)
    assert verify(image, model, rules).verdict == "proved"


@pytest.mark.parametrize("gadget", GADGETS)
def test_each_gadget_is_right_sound_on_values_and_clean_once_hardened(gadget, source, compiler):
    path = source(TOFFOLI, "gate.py")
    paper, hardened = (
        firmware.build(path, variant=variant, settings={"gadget": gadget}, compiler=compiler)
        for variant in ("masked-paper", "masked")
    )
    for image in (paper, hardened):
        check_outputs(TOFFOLI, image)
    assert [verify(paper, "value").leak, verify(paper).leak, verify(hardened).leak] == [False, True, False]


@pytest.mark.parametrize(
    ("second", "gadget", "leak"),
    [("a ^ b ^ b", "isw", True), ("(a ^ b ^ b).refresh()", "isw", False), ("a ^ b ^ b", "pini", False)],
)
def test_operands_under_one_mask_need_a_refresh_or_pini(second, gadget, leak, source):
    text = f"GADGET = {gadget!r}\ndef circuit(c):\n    a, b = c.input(2)\n    c.output(a & ({second}))"
    image = firmware.build(source(text, "square.py"))
    assert verify(image).leak is leak
    assert analysis.tvla(capture.campaign(capture.Simulator(image), n=2000, seed=1)).leak is leak


def test_a_students_unsound_gadget_is_refuted(source):
    text = """
        from masklab.masking import Gadget

        def multiply(a, b, fresh):
            r = fresh()
            return r ^ ((a[0] & b[0]) ^ (a[0] & b[1])), (r ^ (a[1] & b[0])) ^ (a[1] & b[1])

        GADGET = Gadget("badly bracketed", multiply)

        def circuit(c):
            a, b = c.input(2)
            c.output(a & b)
    """
    (finding,) = verify(firmware.build(source(text, "mine.py")), "value").findings
    assert finding.instruction.text.startswith("eor") and finding.chances == (0, 0.5)


@pytest.mark.catalogue
def test_a_deep_circuit_needs_its_rounds_marked(source, monkeypatch):
    monkeypatch.setattr("masklab.masking.backend.hazards._WORK", 0)
    text = """
        def circuit(c):
            x = c.input(3)
            for turn in range(1, 13):
                x = c.round(x)
                x = [x[1], x[2], x[0] ^ (x[1].ror(turn) & x[2]) ^ (x[1] | x[2].ror(3))]
            c.output(*x)
    """
    assert verify(firmware.build(source(text, "deep.py"))).verdict == "proved"
    with pytest.raises(MasklabError, match="too deep to harden in one piece"):
        firmware.build(source(text.replace("c.round(x)", "x"), "deep.py"))


def test_a_false_promise_at_a_round_is_not_taken_on_trust(source):
    text = "def circuit(c):\n    a, b = c.input(2)\n    a, b = c.round([a, a ^ b ^ b])\n    c.output(a & b)"
    assert verify(firmware.build(source(text, "cut.py"), settings="gadget=isw")).leak is True


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("c.output(c.input(1)[0] + 1)", r"bad.py:2: TypeError: .*\+"),
        ("c.output(1 if c.input(1)[0] else 0)", "bad.py:2: a circuit cannot branch"),
        ("c.output(c.input(1)[0] == 3)", "cannot compare"),
        ("c.output(c.input(1)[0] ^ 2**32)", "an operand that is not a word"),
        ("c.output(c.input(1)[0] ^ 0.5)", "an operand that is not a word"),
        ("c.output(c.input(1)[0] << 33)", "a shift"),
        ("c.output(c.input(2))", "an operand that is not a word"),
        ("c.input(1)", "has no output"),
        ("c.output(3)", "has no input"),
        ("c.input(0)", "input's words"),
        ("c.input(1), c.input(1)", "declares its input once"),
        ("a, b = c.input(2); c.round([a]); c.output(b)", "pass it through c.round"),
        ("c.output(*c.input(1100))", "1,?024"),
        ("(a,) = c.input(1)\n    while True: a = a ^ a.ror(1)", "more than 200,000 gates"),
        ("c.output(", "bad.py:2: SyntaxError"),
        ("pass\ncircuit = 3", r"must define TARGET, .* or a function circuit\(c\)"),
        ("c.output(*c.input(1))\nGADGET = 'dom'", "unknown gadget 'dom'"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_mistakes_in_a_circuit_are_named(body, message, source):
    with pytest.raises(MasklabError, match=message):
        firmware.build(source(f"def circuit(c):\n    {body}\n", "bad.py"))


def test_a_circuit_as_an_editor_saves_it_and_with_odd_notes(tmp_path, compiler):
    text = (
        "def circuit(c):\r\n    with c.step('*/ \\n#error \"é\\\\'):\r\n        c.output(~c.input(1)[0])\r\n"
    )
    path = tmp_path / "2 my circuit.py"
    path.write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert (
        capture.Simulator(firmware.build(path, compiler=compiler)).run("", "00ff0f01").output.hex()
        == "ff00f0fe"
    )


def test_generation_is_deterministic():
    script = "from masklab.masking.compiler import *\n"
    script += "print(compile_cipher('gift64', 'masked', True, {}, 'x')[0].text)"
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and b"@ SubCells, share 1" in first


@pytest.mark.parametrize("name", ORDERS)
def test_the_committed_orders_are_valid_and_better_than_a_short_search(name):
    known = {f"x{i}" for i in range(8)}
    for output, a, _, b in (GATES[index] for index in ORDERS[name]):
        assert {a, b} <= known and output not in known
        known.add(output)
    cost = anneal.SEARCHES[name].cost
    assert len(known) == 8 + len(GATES)
    assert cost(ORDERS[name]) < cost(anneal.anneal(name, 1000)) < cost(range(len(GATES)))


#: Ascon's permutation as its specification writes it, on lanes of even and odd bits.
ASCON_AS_SPECIFIED = """
    CONSTANTS = zip([12, 9, 12, 9, 6, 3, 6, 3, 12, 9, 12, 9], [12, 12, 9, 9, 12, 12, 9, 9, 6, 6, 3, 3])
    CONSTANTS = list(CONSTANTS)

    def substitute(x):
        x[0] ^= x[4]; x[4] ^= x[3]; x[2] ^= x[1]
        x = [x[j] ^ (~x[(j + 1) % 5] & x[(j + 2) % 5]) for j in range(5)]
        return [x[0] ^ x[4], x[1] ^ x[0], ~x[2], x[3] ^ x[2], x[4]]

    def ror(even, odd, n):
        return (odd.ror(n // 2), even.ror(n // 2 + 1)) if n % 2 else (even.ror(n // 2), odd.ror(n // 2))

    def circuit(c):
        x = c.input(10)
        for even, odd in CONSTANTS:
            x = c.round(x)
            x[4] ^= even; x[5] ^= odd
            lanes = zip(substitute(x[0::2]), substitute(x[1::2]), [19, 61, 1, 10, 7], [28, 39, 6, 17, 41])
            x = [p ^ q ^ r for e, o, a, b in lanes for p, q, r in zip((e, o), ror(e, o, a), ror(e, o, b))]
        c.output(*c.round(x))
"""


def test_gates_are_reordered_so_that_a_permutation_stays_in_registers(source):
    """Hand-written rounds take 672 cycles. The rest is the call, and loading and storing the state."""
    image = firmware.build(source(ASCON_AS_SPECIFIED, "ascon.py"), variant="fixsliced")
    assert capture.record(capture.Simulator(image), n=1).samples <= 672 + 60
