"""The gadgets in examples/gadgets: each sound one passes, and each flaw is found, with default settings."""

import pytest
from helpers import ROOT, need_gcc, slow_unless

FOLDER = ROOT / "examples/gadgets"
#: Each gadget, and whether its flaw shows in the values themselves or only in transitions.
GADGETS = {"a2b": True, "b2a": True, "isw3": True, "mul_public": False}
CHECKS = [
    slow_unless(
        compiler == ("gcc", "clang")[index % 2] and (command, name) != ("verify", "a2b"),
        command,
        name,
        compiler,
    )
    for command in ("tvla", "verify")
    for index, name in enumerate(GADGETS)
    for compiler in ("gcc", "clang")
]


def test_every_gadget_is_tested_and_listed():
    assert sorted(path.stem for path in FOLDER.glob("*.py")) == sorted(GADGETS)
    listed = (FOLDER.parent / "README.md").read_text("utf-8")
    assert all(f"(gadgets/{name}.py)" in listed for name in GADGETS)


@pytest.mark.parametrize(("command", "name", "compiler"), CHECKS, indirect=["compiler"])
def test_the_sound_gadget_passes_and_the_flaw_is_found(cli, command, name, compiler):
    seed = ("--seed", 1) if command == "tvla" else ()
    arguments = (command, FOLDER / f"{name}.py", "--compiler", compiler, *seed, "--json")
    status, result, _ = cli(*arguments)
    assert status == 0, result
    status, result, _ = cli(*arguments, "-DFLAWED")
    effects = {cause["effect"] for finding in result["findings"] for cause in finding["causes"]}
    assert (status, "value" in effects) == (1, GADGETS[name])


@pytest.mark.catalogue
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("platform", ["CWNANO", "cortex-m3", "CW312_IBEX", "CW308_NEORV32"])
def test_three_shares_are_sound_on_every_processor(cli, platform, compiler):
    need_gcc(platform, compiler)
    arguments = ("tvla", FOLDER / "isw3.py", "--platform", platform, "--compiler", compiler, "--seed", 1)
    assert (cli(*arguments)[0], cli(*arguments, "-DFLAWED")[0]) == (0, 1)
