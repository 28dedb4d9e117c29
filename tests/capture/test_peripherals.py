"""A peripheral that has no model is refused by name, on the board and in the lock-step engine."""

import re
import struct

import numpy as np
import pytest
from faulty_scopes import build_vendor_elf

from masklab import capture, firmware
from masklab.capture.emulator.chips import CHIPS
from masklab.capture.inputs.calls import Calls, Operation
from masklab.core import MasklabError

#: The input is an address and whether to write to it.
ACCESS = """
    volatile uint32_t *place = *(volatile uint32_t *const *)input;
    if (input[4])
        *place = 0x20;
    else
        *(uint32_t *)output = *place;
"""
#: For each platform: a register that is modelled, and some that are not, as the vendors' headers name them.
REGISTERS = {
    "CW308_STM32F4": (
        0x4002_0814,
        {
            0x5006_0008: "CRYP",
            0x5006_0404: "HASH",
            0x4002_3000: "CRC",
            0x4002_6410: "DMA2",
            0x4002_3C04: "FLASH",
            0x4246_0000: "CRC",  # through the bit band
            0xA000_0000: "FSMC",
            0xE000_ED04: "SCB",  # which would raise PendSV
            0xE000_E200: "NVIC",
            0xE000_ED94: "MPU",
        },
    ),
    "CWLITEARM": (0x4800_0814, {0x4000_0024: "TIM2", 0x5000_0040: "ADC1", 0x4000_3000: "IWDG"}),
    "CWNANO": (0x4800_0414, {0x4002_3000: "CRC", 0x4001_2440: "ADC1", 0x4001_4400: "TIM16"}),
    "CWHUSKY": (0x400E_1070, {0x4004_4034: "CRCCU", 0x400E_1438: "RTT", 0x400E_0708: "PDC_UART0"}),
    "CW308_NEORV32": (0xFFFF_FFCC, {0xFFFF_FFB8: "TRNG", 0xFFFF_FE00: "CFS", 0xFFFF_FF90: "MTIME"}),
    "CW312_IBEX": (0x8000_0000, {0x8000_2000: "TIMER", 0x8000_4000: "SPI0", 0x2_0000: "SIM_CTRL"}),
    "CW308_FE310": (0x1001_2010, {0x0200_BFF8: "CLINT", 0x1001_5008: "PWM0", 0x1000_0048: "AON"}),
}


def request(address, writes):
    return struct.pack("<II", address, writes)


def call_on_board(bench, board, data):
    """With no rehearsal in the lock-step engine."""
    target = bench.device.client(board)
    values = {"key": np.zeros((1, 16), np.uint8), "input": np.frombuffer(data, np.uint8)[None]}
    target.send(Calls.split_into_shares(values, bench.image.layout, None))
    target.execute(Operation(bench.image.window))
    return target.receive(4)


@pytest.mark.parametrize("platform", REGISTERS)
def test_each_chip_refuses_what_it_does_not_model(platform, c_target):
    image = c_target(ACCESS, platform=platform, input_bytes=8, output_bytes=4, random_bytes=0)
    bench, (modelled, others) = capture.Simulator(image), REGISTERS[platform]
    board = bench.device.boot()
    for address, name in others.items():
        for writes, verb in enumerate(("reads", "writes")):
            refusal = rf"the code {verb} {name}\b.* does not model.*target\.c:[5-9]"
            with pytest.raises(MasklabError, match=refusal):
                bench.run(bytes(16), request(address, writes))
            with pytest.raises(MasklabError, match=refusal):
                call_on_board(bench, board, request(address, writes))
            with pytest.raises(MasklabError, match=refusal):
                call_on_board(bench, board, request(modelled, False))
            board.reset()
    call_on_board(bench, board, request(modelled, True))
    held = 1 if platform == "CW312_IBEX" else 0x20  # Ibex's one port also carries the trigger
    assert call_on_board(bench, board, request(modelled, False)) == struct.pack("<I", held)


@pytest.mark.parametrize("chip", CHIPS)
def test_every_modelled_register_has_a_name(chip):
    memory_map = CHIPS[chip].MEMORY_MAP
    assert all(memory_map.name(part[0]) and memory_map.name(part[-1]) for part in memory_map.modelled)


def test_a_gap_between_peripherals_is_refused_too(c_target):
    image = c_target("", before="void masklab_setup(void) { *(volatile uint32_t *)0x40009000 = 1; }")
    with pytest.raises(MasklabError, match="writes an unknown peripheral at 0x40009000"):
        capture.Simulator(image).run(bytes(16), bytes(16))


@pytest.mark.parametrize("command", ["tvla", "verify", "dudect", "assess --out report.html"])
def test_no_command_gives_a_verdict_on_masks_from_a_peripheral_that_is_not_modelled(command, source, cli):
    path = source("""
        #include <masklab.h>
        void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
        {
            *(uint32_t *)output = *(const uint32_t *)key ^ *(volatile uint32_t *)0x4001204c;
        }
    """)
    status, out, _ = cli(*command.split(), path, "--shares", 2, "--platform", "CW308_STM32F4", "--json")
    assert status == 2 and re.search(r"reads ADC.*0x4001204c.*target\.c:4", out["error"])


def test_a_secret_cannot_hide_in_a_store_to_the_triggers_port(c_target):
    """The engine lets the harness move that pin, and puts nothing on the bus for it."""
    image = c_target("*(volatile uint32_t *)0x48000018 = input[0];")
    with pytest.raises(MasklabError, match="writes GPIOA at 0x48000018"):
        capture.record(capture.Simulator(image), n=20, seed=1).read(0, 20)


@pytest.mark.parametrize(("defines", "status"), [((), 1), (("AES_ENGINE",), 2)])
def test_firmware_that_leaves_the_cipher_to_the_aes_engine_gets_no_verdict(defines, status, tmp_path, cli):
    got, _, errors = cli("tvla", build_vendor_elf(tmp_path, "F4", 2, *defines), "-n", 100, "--seed", 1)
    assert got == status and ("CRYP (the AES engine) at 0x50060008" in errors) == bool(defines)


def test_a_store_to_a_port_inside_the_trigger_drives_the_bus(tmp_path):
    image = firmware.build(build_vendor_elf(tmp_path, "F4", 2, "SHOWS_INPUT"))
    traces = capture.record(capture.Simulator(image, noise=0), n=32, seed=1).by_effect()
    rows = traces.read(0, 32).traces.reshape(32, traces.samples, len(traces.effects))
    bus = [effect.name for effect in traces.effects].index("store-bus")
    assert np.ptp(rows[:, :, bus], axis=0).any()
