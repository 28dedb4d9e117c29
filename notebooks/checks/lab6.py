"""Why correct masking leaks: compilers, registers and latches."""

from ... import firmware
from ..material import sample
from .base import Wrong, exercise, require
from .code import Task, proof, require_cycles, require_proof, source
from .lab5 import AND

_ADD_KEY = Task(lambda x, k: [x ^ k], 1, 1, key_words=1, random_words=1)
#: Those of the code that the student starts from.
_ROTATE_CYCLES = 9


@exercise("6.1")
def guarded_and(answer: object) -> str:
    usual = firmware.build(source(answer), **AND.layout).compiler
    for compiler in dict.fromkeys((usual, "clang")):
        hint = (
            f"That is {compiler}'s regrouping. Put MASKLAB_KEEP on each partial sum that it must not merge."
        )
        comment = require_proof(answer, AND.bench(answer, compiler=compiler), hint)
    AND.require_fresh_mask(answer)
    return comment


@exercise("6.2")
def rotate(answer: object) -> str:
    bench = Task(lambda x: [x >> 8 | x << 24], 1, 1).bench(answer, "overwrite")
    comment = require_proof(answer, bench, "No register may go straight from one share to the other.")
    return f"{comment} {require_cycles(bench, _ROTATE_CYCLES, 'Add no instruction: choose other registers.')}"


@exercise("6.3")
def guilty(answer: object) -> str:
    if not isinstance(answer, set | list | tuple) or not all(isinstance(line, int) for line in answer):
        raise Wrong("Give a set of line numbers, such as {6, 7}.")
    flaws = proof(_ADD_KEY.bench(sample("suspect.S"), "pipeline")).findings
    lines = {flaw.instruction.line: flaw for flaw in flaws}
    for line in sorted(set(answer) - set(lines))[:1]:
        first = any(flaw.previous and flaw.previous.line == line for flaw in flaws)
        hint = "It only leaves a share behind: name the line that replaces it." if first else ""
        raise Wrong(f"Line {line} does not leak. {hint or 'Every XOR of old and new there keeps a mask.'}")
    missed = sorted({flaw.effects[0] for line, flaw in lines.items() if line not in answer})
    require(not missed, f"You have {len(set(answer))} of {len(lines)} lines. Follow: {', '.join(missed)}.")
    return f"Those are the {len(lines)} lines that the verifier names."


@exercise("6.4")
def mended(answer: object) -> str:
    bench = _ADD_KEY.bench(answer, "pipeline")
    comment = require_proof(
        answer, bench, "Put something unrelated through that latch in between, or reorder."
    )
    _ADD_KEY.require_fresh_mask(answer)
    return f"{comment} {require_cycles(bench, 18, 'A change of order costs nothing.')}"
