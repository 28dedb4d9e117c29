"""Every import, command, option and JSON key that the manual of version 0.1.0 documents still works.

These lists are a promise to users. Add to them, but never take anything out.
"""

import importlib
from dataclasses import asdict
from pathlib import Path

import pytest

from masklab.cli.dispatch import masklab
from masklab.notebooks import check

IMPORTS = {
    "masklab.core": "ciphers open_traces save_traces TraceSource TraceSet Batch MasklabError",
    "masklab.core.ciphers": "get CIPHERS BlockCipher Aead Cipher aes gift",
    "masklab.core.ciphers.aes": "SBOX",
    "masklab.core.ciphers.gift": "SBOX",
    "masklab.masking": "compile_circuit Assembly Circuit Word Gadget gadgets verify VerifyResult Flaw",
    "masklab.masking.gadgets": "Gadget GADGETS",
    "masklab.firmware": "build export Image CATALOGUE",
    "masklab.capture": """Simulator ChipWhisperer RunResult record campaign single_step costs Cost
        SimulatedScope""",
    "masklab.analysis": """tvla snr Intermediate TvlaResult SnrResult Finding cpa template disclosure key_rank
        likeliest_keys CpaResult DisclosureResult KeyRank align crop decimate to_lascar TTest BivariateTTest
        ChiSquared Snr Correlation TTestResult BivariateResult ChiSquaredResult""",
    "masklab.dudect": "check matrix Host HEADER DudectResult MatrixResult TimingFinding",
    "masklab.notebooks": "check Mark EXERCISES copy_labs open_bench sample TagOracle plots",
    "masklab.cli": "load_ipython_extension",
}

BUILD = """--variant --platform --compiler --optimize --set --protocol -I -D --cflags --cipher --shares
    --key-bytes --input-bytes --output-bytes --random-bytes --command --key-command --baud"""
CAPTURE = """--on --scope --gain --model --rules --noise --plan --key --vary --ad-bytes --message-bytes
    --window --decrypt --masks-off --seed --fixed -n --jobs"""
STORED = "--inputs --outputs --keys --groups --samples --align --max-shift --decimate"
OPTIONS = {
    "assess": f"{BUILD} {CAPTURE} {STORED} --out --order --summed --control --traces --scheduler --json",
    "assign": f"""{BUILD} --roster --out -n --traces --window --on --scope --gain --model --rules --noise
        --json""",
    "bench": "--variant --optimize --set --platform --compiler --json",
    "build": f"{BUILD} --out --window --json",
    "capture": f"{BUILD} {CAPTURE} --out --resume --traces --plot --json",
    "convert": f"{STORED} --layout --nonces --ad --fixed -n --traces --json",
    "cpa": f"""{BUILD} {CAPTURE} {STORED} --hypothesis --order --distance --bit --engine --round --near-misses
        --rank --repeats --traces --scheduler --plot --json""",
    "demo": "--out --seed --compiler --jobs --json",
    "doctor": "--on --scope --platform --compiler --json",
    "dudect": f"""{BUILD} --on --matrix -n --seconds --plan --fixed --key --window --decrypt --ad-bytes
        --message-bytes --seed --scope --plot --json""",
    "export": "--out --variant --optimize --set --platform --json",
    "grade": "--keys --run-notebooks --seconds --out --json",
    "labs": "--solutions --json",
    "list": "--json",
    "run": f"{BUILD} --key --input --nonce --ad --window --decrypt --masks-off --seed --on --scope --json",
    "snr": f"""{BUILD} {CAPTURE} {STORED} --intermediate --round --cell --bit --value --traces --scheduler
        --plot --json""",
    "template": f"""{BUILD} {CAPTURE} {STORED} --profile --points --round --near-misses --rank --repeats
        --traces --scheduler --plot --json""",
    "tvla": f"""{BUILD} {CAPTURE} {STORED} --order --bivariate --chi-squared --summed --intermediate --round
        --cell --bit --value --engine --traces --scheduler --plot --json""",
    "verify": f"{BUILD} --window --decrypt --ad-bytes --message-bytes --model --rules --json",
}

TVLA = """leak summary max_t max_sample threshold pooled_threshold order traces samples tests smallest_effect
    model summed control runs notes findings test intermediate orders history traces_to_detection"""
ATTACK = "key confirmed recovered summary cipher traces method model notes seed round order tried disclosure"
LOCATION = "address instruction file line"
TIMING = "plan test max_t test_measurements tau needed measurements"
DUDECT = f"leak summary on title unit seed notes findings runs {TIMING}"
TIMING_FINDING = f"kind description operation inputs observed depends_on t {LOCATION}"
EXACT_RUN = "operation paths inputs min_cycles max_cycles"
ZEROS = "00" * 16
AES = "aes128 --variant table --window rounds:1-1 --seed 1"

#: For a command line, the keys of the object at each path in its JSON. A path takes a list's first entry.
JSON_KEYS = {
    f"run aes128 --variant table --key {ZEROS} --input {ZEROS}": {"": "output cycles"},
    f"run aes128 --variant table --platform aarch64 --key {ZEROS} --input {ZEROS}": {
        "": "cycles instructions"
    },
    f"tvla {AES} -n 200": {
        "": TVLA,
        "orders": "order leak max_t",
        "history": "traces max_t leak",
        "findings": f"t sample count description partner effects rounds {LOCATION}",
    },
    f"snr {AES} -n 3000 --cell 0": {"": f"{TVLA} max_snr floor peaks", "peaks": "label snr sample"},
    f"cpa {AES} -n 300 --hypothesis weight --rank": {
        "": ATTACK,
        "disclosure": "summary traces_to_disclosure guessing_entropy method repeats conditional model notes",
        "disclosure.points": "traces guessing_entropy lower upper success_rate",
    },
    f"template {AES} -n 50 --profile 3000 --near-misses 1": {"": ATTACK},
    "dudect leaky.c": {"": DUDECT, "runs": EXACT_RUN, "findings": TIMING_FINDING},
    "dudect leaky.c --platform aarch64": {"runs": f"{EXACT_RUN} min_instructions max_instructions"},
    "dudect leaky.c --on host --plan fixed-vs-random -n 1000": {
        "": DUDECT,
        "runs": f"{TIMING} operation leak reason smallest_effect classes medians limit",
    },
    "dudect leaky.c --matrix --compiler clang": {
        "": "leak summary notes",
        "findings": f"{TIMING_FINDING} compiler level",
        "builds": f"{DUDECT} compiler level outcome",
    },
    "verify xor.c --shares 2 --key-bytes 4": {
        "": "leak verdict summary model rules window instructions checked cuts assumptions findings unproved",
        "findings": f"description effects round previous inputs chances {LOCATION}",
        "findings.previous": LOCATION,
    },
    "bench aes128 --variant table": {
        "": "rows too_large",
        "rows": """cipher variant platform compiler optimize options blocks operation cycles code_bytes
            stack_bytes random_bytes short_cycles paper_cycles paper_code_bytes paper_stack_bytes
            paper_short_cycles block_bytes cycles_per_byte ram_bytes gain paper_cycles_per_byte
            paper_ram_bytes paper_gain short_messages instructions instructions_per_byte
            short_instructions""",
    },
    "assess gift64 --window rounds:1-1 -n 200 --seed 1 --out report.html": {
        "": """format leak summary title order command setup origin checks known_answers control tvla attacks
            ranks timing cost""",
        "checks": "section title outcome summary",
        "known_answers": "source operation key input expected got",
    },
    "export aes128 --variant table --out lib": {"": "out files"},
    "labs course": {"": "out files"},
    "doctor --on sim": {"": "ok checks", "checks": "name status detail cure"},
    "tvla no-such-cipher": {"": "error"},
}

TARGET = """#include <masklab.h>
void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random) { %s }
"""
SOURCES = {
    "leaky.c": TARGET % "output[0] = key[input[0] & 15];",
    "xor.c": TARGET % "const volatile uint32_t *k = (const uint32_t *)key; (void)k[0]; (void)k[1];",
}


def require_keys(printed, path, keys):
    for step in filter(None, path.split(".")):
        printed = printed[step]
        if isinstance(printed, list):
            printed = printed[0]
    assert not set(keys.split()) - printed.keys(), f"in {path or 'the top object'}"


@pytest.mark.parametrize("module", IMPORTS)
def test_imports(module):
    exec(f"from {module} import {', '.join(IMPORTS[module].split())}", {})


def test_the_search_for_sbox_orders_is_a_program():
    """The search itself is far too slow for a test."""
    module = importlib.import_module("masklab.masking.anneal")
    assert 'if __name__ == "__main__":' in Path(module.__file__).read_text("utf-8")


@pytest.mark.parametrize("command", OPTIONS)
def test_commands_and_options(command):
    accepted = {flag for parameter in masklab.commands[command].params for flag in parameter.opts}
    assert not set(OPTIONS[command].split()) - accepted


@pytest.mark.parametrize("command", JSON_KEYS)
def test_json_keys(command, cli):
    for name, text in SOURCES.items():
        Path(name).write_text(text)
    _, printed, _ = cli(*command.split(), "--json")
    for path, keys in JSON_KEYS[command].items():
        require_keys(printed, path, keys)


def test_json_keys_of_stored_traces(cli):
    cli("capture", *AES.split(), "-n", 20, "--out", "run")
    _, printed, _ = cli("convert", "run", "run.npz", "--json")
    require_keys(printed, "", "out format layout traces samples columns dropped notes")


def test_json_keys_of_homework(cli):
    Path("class.txt").write_text("s1001\n")
    assign = (
        "assign aes128 --variant table --window rounds:1-1 -n 300 --roster class.txt --out homework --json"
    )
    _, printed, _ = cli(*assign.split())
    require_keys(printed, "", "keys students")
    require_keys(printed, "students", "student folder solved_at")

    Path("answers").mkdir()
    Path("answers/s1001.txt").write_text(ZEROS)
    _, printed, _ = cli("grade", "answers", "--keys", "homework/keys.csv", "--json")
    require_keys(printed, "students", "student key right_bytes notes marks")


def test_json_keys_of_a_mark():
    """`grade --run-notebooks` prints each mark's fields."""
    require_keys(asdict(check("4.4", None)), "", "exercise passed comment")
