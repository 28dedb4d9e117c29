"""`masklab assess`: its verdicts, its JSON twin, and its page in headless Chromium."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import need, need_module, random_rows

from masklab import core
from masklab.core import ciphers
from masklab.core.ciphers.known_answers import KNOWN_ANSWERS

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
#: Line 7 joins the shares, and much happens on either side of it.
GUILTY = f"""#include <masklab.h>
void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random) {{
    const volatile uint32_t *x = (const uint32_t *)input, *r = (const uint32_t *)random;
    uint32_t sum = 0;
    _Pragma("GCC unroll 150") for (int i = 0; i < 150; i++) sum += r[i % 4] ^ i;
    uint32_t a = x[0], b = x[1]; MASKLAB_KEEP(a); MASKLAB_KEEP(b); MASKLAB_KEEP(sum);
    a ^= b; MASKLAB_KEEP(a); // </td>{HOSTILE}
    _Pragma("GCC unroll 50") for (int i = 0; i < 50; i++) sum += r[i % 4] ^ i;
    *(uint32_t *)output = sum;
}}
"""
OWN = ("--shares", 2, "--input-bytes", 4, "--output-bytes", 4, "--key-bytes", 0, "-n", 1000)
SHORT = ("gift64", "--window", "rounds:1-6", "-n", 1000)


@pytest.fixture(scope="module")
def browser():
    webdriver = need_module("selenium.webdriver")
    need(shutil.which("chromium") and shutil.which("chromedriver"), "chromium with chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ("headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking")
    for flag in (*flags, "window-size=1200,900", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def visit(browser, page):
    """What the page asked for besides itself and its own data, and what the browser complained of."""
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(address := Path(page).absolute().as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
    assert address in asked
    others = [url for url in asked if url != address and not url.startswith(("data:", "chrome"))]
    return others + browser.get_log("browser")


def outcomes(found):
    return {check["title"]: check["outcome"] for check in found["checks"]}


def test_the_browser_would_notice_a_page_that_loads_or_runs_something(browser, tmp_path):
    (tmp_path / "control.html").write_text(HOSTILE)
    assert visit(browser, tmp_path / "control.html") and browser.title == "ran"


@pytest.mark.catalogue
def test_a_click_on_the_peak_goes_to_the_guilty_line_and_hostile_text_stays_text(browser, cli, source):
    file = source(GUILTY, "<script>alert(1)<b>.c")
    status, found, _ = cli("assess", file, *OWN, "--model", "value", "--out", "r.html", "--json")
    (finding,) = found["tvla"][0]["findings"]
    assert status == 1 and finding["line"] == 7 and found == json.loads(Path("r.json").read_text())
    assert visit(browser, "r.html") == []
    assert not browser.find_elements("css selector", "script, img, link:not([href='data:,'])")
    assert browser.title == f"Leak found: {file.name}"
    assert browser.find_element("css selector", "body > :first-child h1").text == "Leak found"

    # The peak is found by its colour, so this also shows that the links lie on the picture.
    picture = browser.find_element("css selector", "#order1 svg")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", picture)
    Path("plot.png").write_bytes(picture.screenshot_as_png)
    pixels = need_module("matplotlib.image").imread("plot.png")
    height, width = pixels.shape[:2]
    line = pixels[height // 2, : width * 7 // 10]
    x = int((line[:, 0] - line[:, 2]).argmax())
    actions = need_module("selenium.webdriver").ActionChains(browser)
    actions.move_to_element_with_offset(picture, x - width // 2, 0).click().perform()
    row = browser.find_element("css selector", "tr:target")
    assert row.get_attribute("id") == f"i{finding['address']:x}" and f"{file.name}:7" in row.text
    assert HOSTILE in row.text and row.find_element("tag name", "td").get_attribute("class") != "s0"
    on_top = (
        "const b = arguments[0].getBoundingClientRect(); return document.elementFromPoint(b.x + 9, b.y + 5)"
    )
    assert browser.execute_script(on_top + ".closest('tr')", row) == row


@pytest.mark.catalogue
def test_100000_samples_stay_under_5_mb_and_a_files_words_stay_text(browser, cli):
    random, groups = np.random.default_rng(1), np.arange(200) % 2
    traces = random.normal(0, 20, (200, 100_000)).astype(np.int16)
    traces[groups == 0, ::7] += 60
    source = core.open_traces(traces, groups=groups)
    source.meta = {"notes": [HOSTILE], HOSTILE: HOSTILE * 10_000}
    core.save_traces(source, name := "<script>alert(1)")
    assert cli("assess", name, "--out", "r.html")[0] == 1 and Path("r.html").stat().st_size < 5_000_000
    assert visit(browser, "r.html") == [] and browser.title == f"Leak found: {name}"
    assert HOSTILE in browser.find_element("tag name", "body").text


@pytest.mark.exhaustive
def test_100000_instructions_stay_under_5_mb_too(cli, source):
    start = ".syntax unified; .thumb; .global masklab_target; masklab_target: ldm r1, {r5, r6}"
    body = ".rept 25000; eor r4, r5, r6; add r5, r6; eor r6, r4; ror r4, r4, #3; .endr"
    file = source(f"{start}; {body}; bx lr; ".replace("; ", "\n"), "long.S")
    options = ("--platform", "CW308_STM32F4", "--key-bytes", 0, "--summed", "--fixed", "00" * 16, "-n", 200)
    status, found, _ = cli("assess", file, *options, "--out", "r.html", "--json")
    page = Path("r.html").read_text("utf-8")
    assert status == 1 and found["tvla"][0]["samples"] >= 100_000
    assert len(page.encode()) < 5_000_000 and "weaker instructions are left out" in page


@pytest.mark.catalogue
def test_hardened_code_passes_with_a_control_and_the_command_repeats_it(cli):
    status, found, _ = cli("assess", *SHORT, "--variant", "masked", "--out", "r.html", "--json")
    assert status == 0 and found["leak"] is False and found["control"]["leak"]
    assert outcomes(found) == {
        **dict.fromkeys(("Known answers", "TVLA at order 1", "Positive control", "CPA at order 1"), "passed"),
        "TVLA at order 2": "shown",
        "Proof of the masking": "passed",
        "Constant time": "passed",
        "Cost": "shown",
    }
    page = Path("r.html").read_text("utf-8")
    sections = ("verdict", "setup", "known_answers", "control", "tvla", "attacks", "timing", "cost", "repeat")
    assert sorted(sections, key=lambda name: page.index(f'id="{name}"')) == list(sections)
    assert "claim no conformance with ISO/IEC 17825" in page and "no chip was measured" in page
    again = cli(*shlex.split(found["command"])[1:], "--json")[1]
    assert all(again[name] == found[name] for name in found if name != "setup")


@pytest.mark.catalogue
def test_unprotected_code_fails_every_check(cli):
    status, out, _ = cli("assess", *SHORT, "--variant", "table", "--out", "r.html")
    failed = [
        title for title, one in outcomes(json.loads(Path("r.json").read_text())).items() if one == "failed"
    ]
    assert status == 1 and failed == ["TVLA at order 1", "CPA at order 1", "Constant time"]
    assert out.startswith("Leak found in gift64 table.")


@pytest.mark.catalogue
def test_a_board_is_assessed_too(cli, plug_in):
    scope = plug_in()
    status, found, _ = cli("assess", "gift64", "--on", "usb", "-n", 300, "--out", "r.html", "--json")
    assert status == 1 and found["timing"]["on"] == "usb" and scope.closed == 1
    assert found["origin"] == "simulated"  # a stand-in never passes for a chip
    assert outcomes(found)["Constant time"] == "passed" and "--seed" not in found["command"]


def test_a_control_must_come_from_the_same_bench(cli):
    capture = (
        "capture",
        "gift64",
        "--variant",
        "masked",
        "--plan",
        "fixed-vs-random",
        "--window",
        "rounds:1-1",
    )
    cli(*capture, "-n", "200", "--seed", "1", "--noise", "30", "--out", "noisy")
    for noise, outcome in (("30", "passed"), ("0.5", "inconclusive")):
        cli(*capture, "-n", "8000", "--seed", "1", "--noise", noise, "--masks-off", "--out", noise)
        found = cli("assess", "noisy", "--control", noise, "--out", f"{noise}.html", "--json")[1]
        assert found["control"]["leak"] and outcomes(found)["Positive control"] == outcome


@pytest.mark.catalogue
def test_stored_traces_need_a_control_that_fires_and_outputs_that_fit(cli):
    random, groups, inputs = np.random.default_rng(2), np.arange(400) % 2, random_rows(3, 400, 16)
    noise, key = random.normal(size=(400, 50)), random_rows(4, 1, 16)
    data = {"groups": groups, "inputs": inputs, "keys": key.repeat(400, axis=0)}
    outputs = ciphers.get("aes128").encrypt(key, inputs)
    np.savez("quiet.npz", traces=noise, outputs=outputs, **data)
    np.savez("shifted.npz", traces=noise, outputs=np.roll(outputs, 1, axis=0), **data)
    np.savez("loud.npz", traces=noise + 3 * groups[:, None], groups=groups)
    np.savez("other_scope.npz", traces=100 * (noise + 3 * groups[:, None]), groups=groups)
    cases = [
        (("quiet.npz", "--control", "other_scope.npz"), 3, "Positive control", "inconclusive"),
        (("quiet.npz",), 0, "Positive control", "skipped"),
        (("quiet.npz", "--control", "loud.npz"), 0, "Positive control", "passed"),
        (("quiet.npz", "--control", "quiet.npz"), 3, "Positive control", "inconclusive"),
        (("shifted.npz", "--cipher", "aes128"), 3, "Known answers", "inconclusive"),
        (("quiet.npz", "--cipher", "aes128"), 0, "Known answers", "passed"),
    ]
    for number, (arguments, expected, title, outcome) in enumerate(cases):
        status, found, _ = cli("assess", *arguments, "--out", f"{number}.html", "--json")
        assert (status, outcomes(found)[title], found["origin"]) == (expected, outcome, "recorded")
        assert outcome != "skipped" or f"Not run: Known answers; {title}" in found["summary"]


def test_nothing_is_overwritten_or_half_written(cli):
    Path("a.html").write_text("mine"), Path("b.json").write_text("mine")
    np.save("bare.npy", np.zeros((20, 5)))
    for subject, out, cause in [
        ("gift64", "a.html", "a.html already exists"),
        ("gift64", "b.html", "b.json already exists"),
        ("gift64", "c.pdf", "must end in .html"),
        ("gift64", "no/c.html", "does not exist"),
        ("bare.npy", "c.html", "nothing to test"),
    ]:
        status, _, errors = cli("assess", subject, "--out", out)
        assert status == 2 and cause in errors
    assert {path.name: path.read_text() for path in Path().glob("?.*")} == {
        "a.html": "mine",
        "b.json": "mine",
    }


@pytest.mark.parametrize("name", ciphers.CIPHERS)
def test_each_known_answer_is_the_references(name):
    known, cipher = KNOWN_ANSWERS[name], ciphers.get(name)
    parts = (known.key, known.nonce, known.ad, known.input)
    assert cipher.encrypt(*(bytes.fromhex(one) for one in parts if one)).tobytes().hex() == known.output
