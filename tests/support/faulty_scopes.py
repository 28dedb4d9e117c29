"""Scopes that misbehave as real ones do, and firmware that masklab did not build."""

import random
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
from helpers import ROOT, need

from masklab import capture, firmware
from masklab.core import load_model

PLATFORM_OF = {"Nano": "CWNANO", "Lite": "CWLITEARM", "Pro": "CW308_STM32F4", "Husky": "CWHUSKY"}
FAULTS = (
    "lost request byte",
    "corrupt request byte",
    "lost reply byte",
    "corrupt reply byte",
    "stray bytes",
    "silence",
    "brown-out",
    "stale trace",
    "short read",
    "broken read",
)

#: `pipeline` itself, which a scope would otherwise replace by its fitted chip. Weak leaks show sooner.
UNFITTED = replace(load_model("pipeline"), name="unfitted")


class FaultyScope(capture.SimulatedScope):
    """`rates` gives each fault's chance, for each request or capture. `injected` counts them.

    `shape(codes)` may change each trace. After `lifetime` captures, the scope is unplugged.
    """

    def __init__(self, image, name="Lite", noise=32, shape=None, lifetime=None, seed=1, model="pipeline"):
        super().__init__(capture.Simulator(image, model=model, noise=noise), name=name, seed=seed)
        self.rates, self.injected, self.shape, self.lifetime = {}, Counter(), shape, lifetime
        self.captures, self.noisy, self.mute, self._dice, self._short = (
            0,
            False,
            False,
            random.Random(seed),
            False,
        )
        waiting = self._serial.inWaiting

        def in_waiting():
            self._require_cable()
            if self.noisy:
                self._serial._take(self._dice.randbytes(40))
            return waiting()

        self._serial.inWaiting = in_waiting

    def _strikes(self, fault):
        struck = fault in self.rates and self._dice.random() < self.rates[fault]
        self.injected[fault] += struck
        return struck

    def _require_cable(self):
        if self.lifetime is not None and self.captures >= self.lifetime:
            raise OSError("LIBUSB_ERROR_NO_DEVICE [-4]")

    def _spoil(self, data, kind):
        data, at = bytearray(data), self._dice.randrange(len(data) or 1)
        if data and self._strikes(f"corrupt {kind} byte"):
            data[at] ^= 1 << self._dice.randrange(8)
        if data and self._strikes(f"lost {kind} byte"):
            del data[at]
        return bytes(data)

    def _feed(self, data):
        self._require_cable()
        if self._strikes("brown-out"):
            self._board.reset()
        if self.mute or self._strikes("silence"):
            return b""
        answer = self._spoil(super()._feed(self._spoil(data, "request")), "reply")
        return self._dice.randbytes(5) * self._strikes("stray bytes") + answer

    def _convert(self, current):
        codes = super()._convert(current)
        return self.shape(codes).astype(np.int16) if self.shape else codes

    def capture(self, poll_done=False):
        self._require_cable()
        self.captures += 1
        earlier, failed = self._codes, super().capture(poll_done)
        self._short = self._strikes("short read")
        if self._strikes("broken read"):
            raise TypeError("object of type 'NoneType' has no len()")
        if self._strikes("stale trace"):
            self._codes, failed = earlier, True
        return failed

    def get_last_trace(self, as_int=False):
        return super().get_last_trace(as_int)[: -7 if self._short else None]


def bench_on(name="Lite", target="gift64", gain=None, scope=(), **options):
    """An open bench and its scope. `scope` holds the arguments of the `FaultyScope`."""
    if not isinstance(target, firmware.Image):
        target = firmware.build(target, **{"platform": PLATFORM_OF.get(name, "CWHUSKY"), **options})
    stand_in = FaultyScope(target, name, **dict(scope))
    return capture.ChipWhisperer(target, scope=stand_in, gain=gain), stand_in


def build_vendor_elf(folder, chip="F3", version=1, *defines):
    """As NewAE's makefiles build: gcc with newlib-nano and its start-up code."""
    gcc = shutil.which("arm-none-eabi-gcc")
    need(gcc, "arm-none-eabi-gcc")
    specs = subprocess.run([gcc, "-print-file-name=nano.specs"], capture_output=True, text=True).stdout
    need(specs.strip() != "nano.specs", "libnewlib-arm-none-eabi")
    here, sources = ROOT / "tests/support/vendor", firmware.builder.SOURCE_FOLDER
    cpu = (
        ["-mcpu=cortex-m0"]
        if chip == "F0"
        else ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp"]
    )
    macros = [chip, f"SS_VER={version}", "SHARES=1", "KEY_BYTES=16", "BLOCK_BYTES=16", *defines]
    path = folder / f"simpleserial-{'-'.join([chip, str(version), *defines])}.elf"
    ram = {"F0": 4, "F3": 40, "F4": 128}[chip] << 10
    if "CW308" in defines:
        ram = 8 << 10
    command = [gcc, "-mthumb", *cpu, "-Os", "-g", "-Wall", "-Wextra", "-Werror", *(f"-D{m}" for m in macros)]
    command += [f"-I{sources / 'ciphers'}", "-idirafter", sources / "include", here / "firmware.c"]
    command += ["-idirafter", sources / "libc"]
    command += [sources / "ciphers/aes_table.c", "--specs=nano.specs", "--specs=nosys.specs"]
    command += [f"-Wl,--gc-sections,--defsym=RAM_BYTES={ram}", "-T", here / "firmware.ld", "-o", path]
    subprocess.run(command, check=True)
    return path


def build_bare_elf(folder, source, platform, *defines):
    """A program in tests/support/vendor that needs no C library."""
    board = firmware.platforms.get_platform(platform)
    if board.architecture == "thumb":
        compiler, cpu = "arm-none-eabi-gcc", ["-mthumb", "-mcpu=cortex-m4"]
    else:
        compiler, cpu = "riscv64-unknown-elf-gcc", [f"-march={board.cpu}", "-mabi=ilp32"]
    need(shutil.which(compiler), compiler)
    here, path = ROOT / "tests/support/vendor", folder / f"{'-'.join([source, *defines])}.elf"
    data = 0 if board.chip == "ibex" else board.ram.start
    command = [compiler, *cpu, "-Os", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib"]
    command += [*(f"-D{macro}" for macro in defines), here / f"{source}.c", "-o", path]
    command += [f"-Wl,-n,--defsym=CODE={board.flash.start},--defsym=DATA={data}", "-T", here / "bare.ld"]
    subprocess.run(command, check=True)
    return path


def usb_port(package, monkeypatch):
    """Makes the chipwhisperer package find stand-ins. Returns a function that plugs one in."""
    scopes = []

    def plug(name="Lite", **options):
        image = firmware.build("gift64", variant="table", platform=PLATFORM_OF[name])
        scope = FaultyScope(image, name, **options)
        scope.sn, scope.closed = f"5020ABC{len(scopes)}", 0
        scope.dis = lambda: setattr(scope, "closed", scope.closed + 1)
        scopes.append(scope)
        return scope

    def find(name=None, sn=None):
        (scope,) = (one for one in scopes if name in (None, one._model.name) and sn in (None, one.sn))
        print("the package prints")
        return scope

    monkeypatch.setattr(package, "scope", find)
    monkeypatch.setattr(
        package,
        "list_devices",
        lambda ids: [{"name": f"ChipWhisperer-{s._model.name}", "sn": s.sn} for s in scopes],
    )
    monkeypatch.setattr(
        package, "program_target", lambda scope, _, path: scope.scopetype.serialstm32f.program(path)
    )
    return plug
