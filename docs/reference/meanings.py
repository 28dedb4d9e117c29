"""The part of the reference that the code cannot supply: what JSON keys mean, and more on some options.

generate.py refuses a key of a record that has no meaning here, and a meaning that has no key.
"""

from dataclasses import dataclass

from masklab import analysis, capture, dudect, masking, notebooks, workflows
from masklab.analysis.results import Checkpoint, OrderVerdict, RankPoint, Run
from masklab.core.findings import Cause
from masklab.dudect.runs import ExactRun, TimedRun
from masklab.workflows.assessment.result import Answer, Check
from masklab.workflows.classroom.grading import Grade
from masklab.workflows.classroom.homework import Handout
from masklab.workflows.doctor import Diagnosis

PACKAGES = (
    "masklab.core",
    "masklab.core.ciphers",
    "masklab.masking",
    "masklab.firmware",
    "masklab.capture",
    "masklab.analysis",
    "masklab.dudect",
    "masklab.notebooks",
    "masklab.workflows",
    "masklab.cli",
)

#: Public names that cannot have a docstring.
CONSTANTS = {
    "masklab.core.ciphers.CIPHERS": "Every reference cipher, in a dictionary by name. The S-boxes are arrays "
    "called `SBOX`, in `masklab.core.ciphers.aes` and `masklab.core.ciphers.gift`.",
    "masklab.core.ciphers.Cipher": "The type of any reference cipher: `BlockCipher | Aead`.",
    "masklab.firmware.CATALOGUE": "Every built-in implementation, in a tuple. Each has a `cipher`, "
    "a `variant`, and the leakage models that it `passes` and `fails`.",
    "masklab.dudect.HEADER": "The path of masklab's `dudect.h`.",
    "masklab.notebooks.EXERCISES": "The exercises of the labs, in a dictionary by number, such as `4.4`.",
}

#: These follow an option's own help, which has no room for details and links.
OPTION_NOTES = {
    "--ad-bytes": "At most 1,024, or [the platform's limit](../firmware.md#platforms).",
    "--align": "See [alignment](../cleaning.md#alignment).",
    "--channel": "See [oscilloscopes](../files.md#oscilloscopes).",
    "--clock": "See [the clock](../cleaning.md#the-clock).",
    "--dtype": "See [raw binary](../files.md#raw-binary).",
    "--pass-band": "See [filters](../cleaning.md#filters).",
    "--arg": "See [arguments](../functions.md#arguments).",
    "--baseline": "See [findings](../your-code.md#findings).",
    "--cflags": "They do not reach the harness. `--cflags=-O0` overrides `--optimize`.",
    "--command": "See [external firmware](../boards.md#your-own-simpleserial-firmware).",
    "--compiler": "The clang for firmware comes with the `ziglang` package.",
    "--decrypt": "An AEAD's input is then the ciphertext and its tag.",
    "--engine": "See [lascar](../statistics.md#lascar).",
    "--fixed": "See [plans](../commands.md#plans).",
    "--firmware": "See [models of real chips](../models.md).",
    "--gain": "See [what a capture does](../boards.md#what-a-capture-does).",
    "--hypothesis": "See [hypotheses](../attacks.md#hypotheses-and-rounds).",
    "--intermediate": "See [intermediates](../statistics.md#intermediates).",
    "--jobs": "Fewer run if memory is short.",
    "--like": "See [replaying a capture](../models.md#replaying-a-capture).",
    "--message-bytes": "The same limits as for `--ad-bytes` apply.",
    "--model": "See [the leakage models](../simulator.md#leakage).",
    "--near-misses": "See [near misses](../attacks.md#near-misses-and-ranks).",
    "--noise": "At most 2,000.",
    "--optimize": "C is built at `-O2` for speed, and at `-Os` for size.",
    "--platform": "See [platforms](../firmware.md#platforms).",
    "--plot": "It replaces a file of that name.",
    "--protocol": "See [SimpleSerial](../firmware.md#simpleserial).",
    "--rank": "With it, `--plot` shows the rank.",
    "--rules": "[Disputed rules](../simulator.md#disputed-rules) gives each processor's default.",
    "--scheduler": "See [Dask](../statistics.md#dask).",
    "--set": "See [choices](../firmware.md#choices).",
    "--variant": "See [variants](../firmware.md#ciphers-and-variants).",
    "--vary": "Of an AEAD's, only the nonce reaches the first call of the block cipher.",
    "--window": "See [windows](../commands.md#windows).",
    "-D": "It reaches the code under test, and not the harness.",
    "-I": "It reaches the code under test, and not the harness.",
}


@dataclass(frozen=True)
class JsonObject:
    """One kind of object that `--json` prints.

    Attributes:
        title: Its heading.
        record: The dataclass that gives its keys, or None if a command assembles it.
        meanings: What each key means.
        introduction: A paragraph above the table.
        added: The keys that a command adds to the record's, or that only some records have.
        extends: An object whose keys this one has too.
    """

    title: str
    record: type | None
    meanings: dict[str, str]
    introduction: str = ""
    added: tuple[str, ...] = ()
    extends: "JsonObject | None" = None


LEAK = "The verdict: true for a leak, false for none, and null if inconclusive"
VERDICT = {"leak": LEAK, "summary": "The verdict in words"}
NOTES = {"notes": "Remarks, such as what was skipped or assumed"}
HEALTH = {"health": "The [faults](#a-fault) of the traces. The list is empty for a healthy set"}
MODEL = {"model": "The leakage model, if the traces are simulated"}
STEPS = {
    "preprocessing": "[The steps](../cleaning.md#the-steps) taken, each with its `step` and its settings"
}
KNOWN = "The findings that `--baseline` holds, in the same form as `findings`"
CAUSES = {
    "causes": "Each [way in which it leaks](#a-cause)",
    "call_sites": "In a macro or an inlined function, the `file` and `line` of each use",
}
SEVERITY = {
    "bits": "How many bits of the word leak, or null if that is not known",
    "traces_needed": "About [how many traces](../models.md#severity) would show it. It sorts the findings",
    "fix": "What would [mend it](../harden.md#mending-by-hand), in one line, or null if that is not known",
}
LOCATION = {
    "address": "The instruction's address, as an integer",
    "instruction": "Its disassembly",
    "file": "Its source file",
    "line": "Its line in that file",
}

TVLA = JsonObject(
    "tvla",
    analysis.TvlaResult,
    {
        **VERDICT,
        **NOTES,
        **HEALTH,
        **MODEL,
        **STEPS,
        "max_t": "The largest |t|",
        "max_sample": "The sample at which it occurs",
        "threshold": "What |t| must exceed in each half of the traces",
        "pooled_threshold": "The threshold for all traces together. Exceeding only this is inconclusive",
        "order": "The order that decides the verdict",
        "traces": "The number of traces in each run",
        "samples": "The number of samples that were analysed",
        "tests": "The number of tests, over all runs, effects and samples",
        "smallest_effect": "The effect size that would have been detected",
        "summed": "Whether the noisy sum was tested, and not each effect alone",
        "control": "Whether the positive control leaked, or null if none was run",
        "runs": "The [runs](#a-run-of-tvla)",
        "findings": "The [findings](#a-finding-of-tvla)",
        "known": KNOWN,
        "test": "Which statistical test ran",
        "intermediate": "The intermediate that was tested, if any",
        "history": "The [verdicts at smaller trace counts](#an-entry-of-history)",
        "orders": "The [verdict at each order](#an-entry-of-orders) up to the one asked for",
        "traces_to_detection": "The count in `history` from which the leak always shows, or null",
    },
)
TIMED_RUN = {
    "plan": "The plan that made the two classes",
    "test": "The test with the largest |t|",
    "max_t": "That |t|",
    "test_measurements": "The number n of durations that this test saw",
    "tau": "|t| / sqrt(n)",
    "needed": "(5 / tau)^2, the count at which t would reach 5",
    "measurements": "The number of calls that were timed",
}

JSON_OBJECTS = (
    TVLA,
    JsonObject(
        "A finding of tvla",
        analysis.Finding,
        {
            **LOCATION,
            **CAUSES,
            **SEVERITY,
            "uncertainty": "If the instruction is inferred, by how many cycles it may be out. Otherwise null",
            "t": "The strongest t of this finding",
            "sample": "The sample at which it occurs",
            "description": "The finding in words",
            "count": "How many samples it covers",
            "effects": "The leakage effects that cause it",
            "rounds": "The rounds in which it occurs",
            "partner": "In a bivariate test, the later sample of the pair",
        },
        "Stored traces from a board give the instruction, the effects and the rounds only with `--firmware`.",
    ),
    JsonObject(
        "A cause",
        Cause,
        {
            **LOCATION,
            "effect": "The leakage effect, or the kind of a finding about timing. It is `sum` where the "
            "effects were not told apart, and `pair` in a bivariate test",
            "function": "The function that holds the instruction",
            "source": "The text of its source line",
            "call_sites": "In a macro or an inlined function, the `file` and `line` of its use, and then "
            "of each use around that",
            "previous": "The instruction that left the old value, with these keys from `address` to "
            "`call_sites`, or null",
        },
    ),
    JsonObject(
        "A run of tvla",
        Run,
        {
            "plan": "Its plan",
            "fixed": "Its fixed value",
            "seed": "Its seed",
            "traces": "Its number of traces",
            "max_t": "Its largest |t|",
        },
    ),
    JsonObject(
        "An entry of history",
        Checkpoint,
        {
            "traces": "A trace count",
            "max_t": "The largest |t| at that count",
            "leak": "Whether it showed a leak",
        },
    ),
    JsonObject(
        "An entry of orders",
        OrderVerdict,
        {"order": "The order", "leak": LEAK, "max_t": "The largest |t| at that order"},
    ),
    JsonObject(
        "A fault",
        analysis.Fault,
        {
            "kind": "One of the kinds that [the health check](../statistics.md#the-health-check) knows",
            "description": "The fault in words, with its cause and its cure",
            "rows": "The indexes, from 0, of the first ten traces that have it",
        },
    ),
    JsonObject(
        "snr",
        analysis.SnrResult,
        {
            "max_snr": "The largest signal-to-noise ratio",
            "floor": "The SNR to expect with no leak",
            "peaks": "The best samples, each with the cell's `label`, its `snr` and the `sample`",
        },
        "It has the keys of [`tvla`](#tvla), and these.",
        extends=TVLA,
    ),
    JsonObject(
        "cpa and template",
        analysis.CpaResult,
        {
            **NOTES,
            **HEALTH,
            **MODEL,
            **STEPS,
            "key": "The key in hex, or the best guess if it is not `recovered`. Null with `--cell`",
            "round_key": "After an attack on the last round, that round's key under `key`. Otherwise null",
            "cells": "The outcome for [each S-box](#a-cell)",
            "confirmed": "Whether the key fits a known plaintext and ciphertext. Null with no such pair",
            "recovered": "Whether [the key is believed](../attacks.md#when-a-key-is-believed)",
            "summary": "The outcome in words",
            "cipher": "The cipher that was attacked",
            "traces": "The number of traces",
            "method": "The method that gave the key",
            "round": "Whether the attack started from the `first` or the `last` round",
            "order": "The order of the attack",
            "tried": "How many keys were tried on the known pair",
            "exposed": "The number of S-boxes whose key stands out",
            "seed": "The seed of the capture, if it is known",
            "disclosure": "With `--rank`, [the true key's rank](#a-disclosure). Otherwise null",
        },
        added=("seed", "disclosure"),
    ),
    JsonObject(
        "A cell",
        analysis.Cell,
        {
            "round": "The round of the S-box",
            "cell": "Its number within the round, from 0",
            "guess": "The best guess for its part of the round key, as a number",
            "score": "That guess's score, by the result's `method`",
            "sample": "Where that guess fits the traces best",
            "runners_up": "The next guesses in order, each with its `guess` and `score`",
            "rank": "The place of the true value among the guesses, from 1. Null if it is unknown",
        },
    ),
    JsonObject(
        "A disclosure",
        analysis.DisclosureResult,
        {
            **NOTES,
            **HEALTH,
            **MODEL,
            "summary": "The outcome in words",
            "traces_to_disclosure": "The count from which every attack ranks the key first, or null",
            "guessing_entropy": "The mean of log2(rank) at the last count",
            "method": "The method that suits the true key best",
            "repeats": "The number of independent attacks",
            "conditional": "Whether each round key was scored given the true ones before it",
            "points": "[The rank at each trace count](#a-point-of-a-disclosure)",
            "gain": "The bits by which the last rank beats the worst possible",
            "exposed": "The number of S-boxes whose key stands out",
        },
    ),
    JsonObject(
        "A point of a disclosure",
        RankPoint,
        {
            "traces": "A trace count",
            "guessing_entropy": "The mean of log2(rank) over the attacks",
            "lower": "A lower bound on it",
            "upper": "An upper bound on it",
            "success_rate": "The fraction of the attacks that rank the key first",
        },
    ),
    JsonObject(
        "verify",
        masking.VerifyResult,
        {
            **VERDICT,
            "verdict": "`proved`, `counterexample` or `unknown`, or `known` if `--baseline` holds every leak",
            "model": "The leakage model",
            "rules": "The operand rules",
            "window": "The window",
            "instructions": "The number of instructions in the longest window",
            "paths": "The number of paths that were followed",
            "checked": "The number of distinct words that were checked",
            "cuts": "How often the expressions were [cut](../verify.md#the-argument) and started afresh",
            "assumptions": "What a proof rests on",
            "findings": "The counterexamples, each [a flaw](#a-flaw)",
            "known": KNOWN,
            "unproved": "What could be neither proved nor refuted, each [a flaw](#a-flaw)",
        },
    ),
    JsonObject(
        "A flaw",
        masking.Flaw,
        {
            **LOCATION,
            **CAUSES,
            **SEVERITY,
            "function": "The function that holds it",
            "source": "The text of its source line",
            "description": "The flaw in words",
            "previous": "The instruction that left the old value, as in [a cause](#a-cause), or null",
            "samples": "Null if the `chances` are exact, or else the draws that they are estimated from",
            "effects": "The leakage effects that expose it",
            "round": "The round in which it occurs",
            "inputs": "Two keys and inputs that the exposed bit tells apart",
            "chances": "The probability that the bit is 1, under each of the two",
        },
    ),
    JsonObject(
        "harden",
        workflows.HardenResult,
        {
            **VERDICT,
            **NOTES,
            "verdict": "`proved`, `tested`, `unrepairable` or `inconclusive`",
            "model": "The leakage model",
            "window": "The window",
            "equivalent": "True if the new code is proved to compute the same, or null if there is none",
            "files": "The files that were written",
            "cycles_before": "The modelled cycles of one call of the old code",
            "cycles_after": "Those of the new code, or null",
            "wipe_cycles": "How many of those wipe the registers, latches and stack on exit",
            "bytes_added": "How much larger the code has become",
            "fixes": "The [fixes](#a-fix), the dearest first",
            "findings": "What was not repaired, each [a flaw](#a-flaw) or [a finding](#a-finding-of-tvla)",
            "unchecked": "The [code that the verdict does not cover](#an-entry-of-unchecked)",
            "assumptions": "What the verdict rests on",
        },
    ),
    JsonObject(
        "A fix",
        workflows.Fix,
        {
            "file": "The source file that leaked, or null for the wiping on exit",
            "line": "The line in that file",
            "instruction": "The first instruction of that line that leaked",
            "effects": "The leakage effects that exposed it",
            "changes": "The kinds of change that mend it. It is empty if a change for another line does",
            "cycles": "About how many cycles its clears add to one call",
        },
    ),
    JsonObject(
        "An entry of unchecked",
        workflows.Unchecked,
        {
            "function": "A function",
            "instructions": "How many of its instructions are meant",
            "reason": "`not reached` or `outside the window`",
        },
    ),
    JsonObject(
        "dudect",
        dudect.DudectResult,
        {
            **VERDICT,
            **NOTES,
            **TIMED_RUN,
            "on": "Where the code ran",
            "title": "What was checked",
            "unit": "The unit of the durations",
            "seed": "The seed that repeats the inputs",
            "findings": "The [findings](#a-finding-of-dudect)",
            "known": KNOWN,
            "runs": "The runs: [exact](#an-exact-run) in the simulator, and otherwise [timed](#a-timed-run)",
        },
        "The keys from `plan` on are those of the deciding run. They are null in the simulator.",
    ),
    JsonObject(
        "An exact run",
        ExactRun,
        {
            "operation": "What the calls did",
            "paths": "The number of paths that they took",
            "inputs": "The number of inputs that were run",
            "min_cycles": "The cycles of the shortest call. Null on `aarch64`",
            "max_cycles": "The cycles of the longest call. Null on `aarch64`",
            "min_instructions": "Only on `aarch64`: the instructions of the shortest call",
            "max_instructions": "Only on `aarch64`: the instructions of the longest call",
        },
        added=("min_instructions", "max_instructions"),
    ),
    JsonObject(
        "A timed run",
        TimedRun,
        {
            **TIMED_RUN,
            "operation": "What the calls did",
            "leak": LEAK,
            "reason": "Why the run is inconclusive, if it is",
            "smallest_effect": "The difference that would have been detected, in standard deviations",
            "classes": "What the two classes were",
            "medians": "The median duration of each class",
            "limit": "The duration at which the deciding test cropped the measurements",
        },
    ),
    JsonObject(
        "A finding of dudect",
        dudect.TimingFinding,
        {
            **LOCATION,
            **CAUSES,
            "kind": "[What the secret decides](../constant-time.md#in-the-simulator)",
            "description": "The finding in words",
            "operation": "What the call did",
            "inputs": "Two inputs that show it, or none",
            "observed": "What happened on each of the two",
            "depends_on": "The secrets that decide it",
            "t": "The t of a finding that statistics made",
            "earlier_inputs": "For each of the two inputs, those of the calls before it",
        },
    ),
    JsonObject(
        "dudect --matrix",
        dudect.MatrixResult,
        {
            **VERDICT,
            **NOTES,
            "builds": "Each build's `compiler`, `level` and `outcome`, with the keys of [`dudect`](#dudect)",
            "findings": "All the [findings](#a-finding-of-dudect), each with its `compiler` and `level`",
            "known": KNOWN,
        },
    ),
    JsonObject(
        "assess",
        workflows.Assessment,
        {
            **VERDICT,
            "format": "The version of this layout, which is 1",
            "title": "The subject",
            "origin": "`simulated`, `measured` on a board, or `recorded` by an unknown set-up",
            "order": "The highest order that counts",
            "command": "The command, or the Python call, that repeats the assessment",
            "setup": "The date, the software and the capture",
            "checks": "The [checks](#a-check-of-assess)",
            "health": "The [faults](#a-fault) of the traces that were tested or attacked",
            "known_answers": "The [test vectors](#a-known-answer) that were run",
            "control": "The positive control, as a result of [`tvla`](#tvla), or null",
            "tvla": "A result of [`tvla`](#tvla) for each order",
            "verify": "The result of [`verify`](#verify), or null",
            "attacks": "The results of [`cpa`](#cpa-and-template)",
            "ranks": "Their [disclosures](#a-disclosure)",
            "timing": "The result of [`dudect`](#dudect), or null",
            "cost": "[Rows of `bench`](#a-row-of-bench)",
        },
        "The same object is written beside the report's page.",
    ),
    JsonObject(
        "A check of assess",
        Check,
        {
            "section": "The key of its evidence in the assessment",
            "title": "Its name",
            "outcome": "`passed`, `failed`, `inconclusive`, `shown` or `skipped`",
            "summary": "The outcome in words",
        },
    ),
    JsonObject(
        "A known answer",
        Answer,
        {
            "source": "Where the vector comes from",
            "operation": "The direction in which it was run",
            "key": "Its key",
            "input": "Its input",
            "expected": "The right output",
            "got": "The output of the code under test",
        },
    ),
    JsonObject(
        "bench",
        None,
        {"rows": "The [costs](#a-row-of-bench)", "too_large": "The builds that do not fit the platform"},
    ),
    JsonObject(
        "A row of bench",
        capture.Cost,
        {
            "cipher": "The cipher",
            "variant": "The variant",
            "platform": "The platform",
            "compiler": "The compiler",
            "optimize": "`speed` or `size`",
            "options": "The variant's choices",
            "blocks": "The blocks that one call processes",
            "block_bytes": "The size of a block",
            "operation": "What was counted: a direction of the cipher, or its key schedule",
            "cycles": "Modelled cycles, [counted as in the papers](../papers.md#method)",
            "cycles_per_byte": "The same for each byte",
            "short_cycles": "An AEAD's key schedule, 16 bytes of associated data and 16 of message",
            "short_messages": "Whether figures per byte are ForkAE's mean over short messages",
            "instructions": "On `aarch64`, emulated instructions in place of `cycles`",
            "instructions_per_byte": "The same in place of `cycles_per_byte`",
            "short_instructions": "The same in place of `short_cycles`",
            "code_bytes": "Code and tables",
            "stack_bytes": "Stack",
            "ram_bytes": "Stack and static data",
            "random_bytes": "The randomness that a call takes",
            "gain": "What ForkAE's precomputed tweakey schedule saves",
            "paper_cycles": "The paper's figure for `cycles`",
            "paper_cycles_per_byte": "The paper's figure for `cycles_per_byte`",
            "paper_short_cycles": "The paper's figure for `short_cycles`",
            "paper_code_bytes": "The paper's figure for `code_bytes`",
            "paper_stack_bytes": "The paper's figure for `stack_bytes`",
            "paper_ram_bytes": "The paper's figure for `ram_bytes`",
            "paper_gain": "The paper's figure for `gain`",
            "random_words": "`random_bytes`, in words of 32 bits",
            "random_cycles": "What drawing them would add to one call, at 49 cycles a word",
        },
        "A figure that does not apply is null, as the cycles are on `aarch64`.",
    ),
    JsonObject(
        "run",
        None,
        {
            "output": "The output in hex, or null for a rejected tag",
            "cycles": "Modelled cycles of the window. On a board, those of the trigger, or 0 if a Nano "
            "cannot count them. Null on `aarch64`",
            "instructions": "Only on `aarch64`: the instructions for all parallel blocks",
            "arguments": "Only for a described function: each secret and public argument, by name",
            "results": "Only for a described function: each output, with its shares joined",
            "random_words": "The words that the call drew from a generator. If none, it may be absent",
        },
    ),
    JsonObject("describe", None, {"description": "The draft, as the text of a Python file"}),
    JsonObject(
        "capture",
        None,
        {
            "out": "The trace set",
            "traces": "Its number of traces",
            "samples": "The samples in each",
            "r2": "Only with `--like`: the share of the variance that a fitted model explains, or else null",
        },
        "It also has the keys of the set's [`meta.json`](../files.md#trace-sets).",
    ),
    JsonObject(
        "fit",
        None,
        {
            "out": "The model's file",
            "r2": "The share of the variance between held-out traces that the model explains",
            "ceiling": "The share that is no noise, or null if the traces do not show that",
            "control": "`r2` with each trace given another's inputs",
            "traces": "The number of traces that were used",
            "weights": "Each effect's ADC codes for a bit, or 0 if it was not seen",
            "intervals": "For each effect that was seen, three standard errors below and above its weight",
            "missing": "Each meeting that the chip shows and `pipeline` lacks: its `effect`, its "
            "`description` and the `r2` that it adds",
            "are_rules_settled": "Whether the traces tell the model's operand rules from all others",
        },
        "It also has the other keys of [the model's file](../models.md#model-files).",
    ),
    JsonObject(
        "convert",
        None,
        {
            **NOTES,
            "out": "What was written",
            "format": "Its format",
            "layout": "Its layout, if the format has several",
            "traces": "The number of traces",
            "samples": "The samples in each",
            "columns": "The columns that were written",
            "dropped": "What the format could not hold",
        },
    ),
    JsonObject(
        "export and labs",
        None,
        {
            "out": "The folder",
            "files": "The files. For `labs`, an object that maps each to `written`, `unchanged` or `kept`",
        },
    ),
    JsonObject(
        "assign",
        None,
        {"keys": "The file of the students' keys", "students": "The [handouts](#a-handout)"},
    ),
    JsonObject(
        "A handout",
        Handout,
        {
            "student": "The student",
            "folder": "The student's trace set",
            "solved_at": "The order at which CPA recovered the key, or null",
        },
    ),
    JsonObject("grade", None, {"students": "The [grades](#a-grade)"}),
    JsonObject(
        "A grade",
        Grade,
        {
            "student": "The student",
            "on_roster": "False for a hand-in that matches no student, or if there is no roster",
            "key": "`right`, `wrong`, `unreadable` or `missing`",
            "right_bytes": "How many bytes of the key are right",
            "marks": "A [mark](#a-mark) for each exercise",
            "score": "From 0 to 1, or null if there is nothing to go by",
            "reasons": "For the student: why each mark was lost",
            "notes": "Remarks, such as that the key is another student's",
        },
    ),
    JsonObject(
        "A mark",
        notebooks.Mark,
        {
            "exercise": "Its number",
            "passed": "Whether the answer is right",
            "comment": "The check's remark",
            "details": "The answer's traceback, or the source lines at fault",
        },
    ),
    JsonObject(
        "doctor", None, {"ok": "Whether no check failed", "checks": "The [checks](#a-check-of-doctor)"}
    ),
    JsonObject(
        "A check of doctor",
        Diagnosis,
        {
            "name": "What was checked",
            "status": "`ok`, `absent` or `failed`",
            "detail": "What was seen",
            "cure": "How to fix it",
        },
    ),
)
