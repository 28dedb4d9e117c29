"""Broken masking to diagnose."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .base import Array, Function, call, exercise, fresh, numbers, require
from .code import Task, require_proof, source

_LIBRARY = re.compile(r"return\s*\*\s*\(\s*\*\s*pool\s*\)\s*\+\+\s*&\s*0x7f{7}\s*;", re.IGNORECASE)


def _round_key(x: Array, k: Array) -> list[Array]:
    high, low = k >> 16, k & 0xFFFF
    return [x ^ (high >> 2 | high << 14) << 16 ^ (low >> 12 | low << 4) & 0xFFFF ^ 0x80000001]


@exercise("7.1")
def two_products(answer: object) -> str:
    task = Task(lambda a, b, c, d: [a & b ^ c & d], 4, 1, random_words=2)
    hint = "What is left of a mask that is in both operands of an XOR?"
    comment = require_proof(answer, task.bench(answer), hint)
    task.require_fresh_mask(answer)
    return comment


@exercise("7.2")
def with_rand(answer: object) -> str:
    task = Task(lambda a, b: [a & b], 2, 1, random_words=2)
    comment = require_proof(
        answer, task.bench(answer), "Which bits of the mask are random? Note which bit leaks."
    )
    task.require_fresh_mask(answer)
    # With a generator that gives only zeros, nothing random may be left.
    silenced, found = _LIBRARY.subn("return *(*pool)++ & 0;", source(answer).read_text("utf-8", "replace"))
    with TemporaryDirectory() as folder:
        Path(folder, "with_rand.c").write_text(silenced, "utf-8")
        varies = np.ptp(task.output_shares(Path(folder, "with_rand.c")), axis=0).any()
    require(found and not varies, "Leave `library_rand` as it is, and take all of the mask from it.")
    return comment


@exercise("7.3")
def key_schedule(answer: object) -> str:
    bench = Task(_round_key, 1, 1, key_words=1).bench(answer)
    return require_proof(answer, bench, "The update only moves bits, so it can work on each share alone.")


@exercise("7.4")
def fold(answer: Function) -> str:
    observed = fresh().permutation(np.arange(68) % 17)
    results = numbers(call(answer, observed), 68)
    folded = results[np.unique(observed, return_index=True)[1]]
    require(np.allclose(results, folded[observed]), "Each result must depend on its own weight alone.")
    require(
        np.allclose(folded, folded[::-1]),
        "The result still depends on the mask: a weight of w and one of 16 - w must give the same.",
    )
    require(len(set(folded[:9])) == 9, "That throws the secret away too. Keep the weights 0 to 8 apart.")
    return "The mask is gone, and the secret is still there."
