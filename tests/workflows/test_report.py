"""`masklab assess`: its verdicts, its JSON twin, and its page in headless Chromium."""

import base64
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import need, need_module, random_rows

from masklab import analysis, core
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


def wait_until(browser, script):
    need_module("selenium.webdriver.support.wait").WebDriverWait(browser, 60, 0.05).until(
        lambda _: browser.execute_script(script)
    )


class Chart:
    """The last panel of a chart, worked with the mouse. Pixels count from the chart's left edge."""

    left = 70

    def __init__(self, browser, within):
        self._browser, self._element = (
            browser,
            browser.find_element("css selector", f"{within} .masklab-chart"),
        )
        self._canvas, self.peak = (
            self._element.find_element("class name", name) for name in ("canvas", "peak")
        )
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", self._canvas)

    @property
    def view(self):
        return range(*map(int, self._element.get_attribute("data-view").split(":")))

    def flagged_pixel(self):
        """It is found by its colour, so this also shows that the peak is drawn."""
        self._settle()
        pixels = need_module("matplotlib.image").imread(io.BytesIO(self._canvas.screenshot_as_png))
        return int((pixels[:, :, 0] - pixels[:, :, 2]).clip(0).sum(axis=0).argmax())

    def _settle(self):
        self._browser.execute_async_script("setTimeout(() => requestAnimationFrame(arguments[0]), 400)")

    def _move_to(self, x):
        actions = need_module("selenium.webdriver").ActionChains(self._browser)
        return actions.move_to_element_with_offset(self._canvas, x - self._canvas.size["width"] // 2, 40)

    def click(self, x):
        self._move_to(x).click().perform()
        self._settle()

    def drag(self, start, stop):
        half = (stop - start) // 2
        self._move_to(start).click_and_hold().move_by_offset(half, 0).move_by_offset(
            half, 0
        ).release().perform()
        self._settle()


def visit(browser, page):
    """What the page asked for besides itself and its own data, and what the browser complained of."""
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(address := Path(page).absolute().as_uri())
    wait_until(browser, "return !document.querySelector('.masklab-chart .still:not([hidden])')")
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
    assert not browser.find_elements("css selector", "img[onerror], link:not([href='data:,'])")
    assert browser.title == f"Leak found: {file.name}"
    assert browser.find_element("css selector", "body > :first-child h1").text == "Leak found"

    chart = Chart(browser, "#order1")
    chart.click(chart.left + 20)
    assert f"{file.name}:7" not in chart.peak.text
    chart.click(chart.flagged_pixel())
    assert f"Sample {finding['sample']}:" in chart.peak.text and finding["instruction"] in chart.peak.text
    assert f"{file.name}:7" in chart.peak.text and HOSTILE in chart.peak.text
    chart.peak.find_element("tag name", "a").click()
    row = browser.find_element("css selector", "tr:target")
    assert row.get_attribute("id") == f"i{finding['address']:x}" and HOSTILE in row.text
    assert browser.title == f"Leak found: {file.name}"


@pytest.mark.catalogue
def test_a_million_samples_zoom_to_one_in_under_5_mb(browser, cli):
    random, groups = np.random.default_rng(1), np.arange(120) % 2
    traces = random.integers(0, 40, (120, 1_000_000), np.int8) + random.integers(
        0, 40, (120, 1_000_000), np.int8
    )
    traces[groups == 0, 654_321] += 45
    np.savez("t.npz", traces=traces, groups=groups)
    assert cli("assess", "t.npz", "--out", "r.html")[0] == 1 and Path("r.html").stat().st_size < 5_000_000
    assert visit(browser, "r.html") == []
    chart = Chart(browser, "#order1")
    for _ in range(4):
        peak = chart.flagged_pixel()
        chart.drag(peak - 25, peak + 25)
    assert 654_321 in chart.view and len(chart.view) < 30 and "Sample 654,321:" in chart.peak.text


@pytest.mark.catalogue
def test_every_finding_is_listed_and_a_files_words_stay_text(browser, cli):
    random, groups = np.random.default_rng(1), np.arange(200) % 2
    traces = random.normal(0, 20, (200, 100_000)).astype(np.int16)
    traces[groups == 0, ::7] += 60
    source = core.open_traces(traces, groups=groups)
    source.meta = {"notes": [HOSTILE], HOSTILE: HOSTILE * 10_000}
    core.save_traces(source, name := "<script>alert(1)")
    status, found, _ = cli("assess", name, "--out", "r.html", "--json")
    assert status == 1 and Path("r.html").stat().st_size < 5_000_000
    assert visit(browser, "r.html") == [] and browser.title == f"Leak found: {name}"
    assert HOSTILE in browser.find_element("tag name", "body").text
    rows = browser.execute_script("return document.querySelectorAll('#order1 + details tbody tr').length")
    assert rows == len(found["tvla"][0]["findings"]) > 10_000


@pytest.mark.catalogue
def test_a_clean_report_fits_a_phone_and_eight_pages(browser, cli):
    assert cli("assess", "gift64", "--variant", "masked", "-n", 1000, "--out", "r.html")[0] == 0
    assert visit(browser, "r.html") == []
    paper = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", {})["data"])
    assert 2 < len(re.findall(rb"/Type\s*/Page\b", paper)) <= 8 and paper.count(b"/Subtype /Image") >= 5
    phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        assert visit(browser, "r.html") == []
        browser.execute_script("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert browser.execute_script("return document.documentElement.scrollWidth") == 390
        assert browser.find_element("css selector", "#order1 .canvas").size["width"] > 340
        assert browser.find_element("css selector", ".checks .wide").size["width"] > 340
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.catalogue
def test_a_plot_zooms_in_a_notebook_unless_it_was_changed(browser, tmp_path):
    traces, groups = np.random.default_rng(1).normal(size=(400, 3000)), np.arange(400) % 2
    traces[:, 2000] += 2 * groups
    figure = analysis.tvla(core.open_traces(traces, groups=groups)).plot()
    (tmp_path / "cell.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{figure._repr_html_()}", "utf-8")
    assert visit(browser, tmp_path / "cell.html") == []
    chart = Chart(browser, "body")
    chart.drag(chart.flagged_pixel() - 25, chart.flagged_pixel() + 25)
    assert 2000 in chart.view and len(chart.view) < 200
    figure.axes[0].set_xlim(0, 10)
    assert figure._repr_html_() is None and figure._repr_png_()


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
    sections = (
        "verdict",
        "traces",
        "tvla",
        "attacks",
        "control",
        "known_answers",
        "timing",
        "repeat",
        "setup",
    )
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
