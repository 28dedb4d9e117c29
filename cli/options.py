"""Each option, defined once, so that it means the same in every command. Names match the Python API's.

Options default to None: the API holds the defaults, and a command can tell what the user gave.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

Values = Mapping[str, Any]


def _text(flag: str, metavar: str, help: str, *more: str, multiple: bool = False) -> click.Option:
    return click.Option([flag, *more], metavar=metavar, help=help, multiple=multiple)


def _number(flag: str, help: str, kind: type = int) -> click.Option:
    return click.Option([flag], type=kind, metavar="N", help=help)


def _flag(flag: str, help: str, *more: str) -> click.Option:
    return click.Option([flag, *more], is_flag=True, help=help)


def _by_name(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    named: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or name.strip() in named:
            raise click.UsageError(f"--arg takes NAME=VALUES, once for each name, not {text!r:.60}")
        named[name.strip()] = value
    return named or None


CIPHER = _text("--cipher", "NAME", "The cipher that your code or traces claim to be.")
COMPILER = _text("--compiler", "gcc|clang", "Default: the platform's gcc if it is on PATH, otherwise clang.")
VARIANT = _text(
    "--variant", "NAME", "See `masklab list`. Default: the cipher's usual one, or masked for a circuit."
)
PLATFORM = _text(
    "--platform", "NAME", "The board, or aarch64. Default: CWLITEARM, or the scope's own target."
)
OPTIMIZE = _text("--optimize", "speed|size", "Unrolled or looped code. Default: speed, or size for CWNANO.")
SET = _text(
    "--set", "NAME=VALUE", "A choice of the variant's; see `masklab list`.", "settings", multiple=True
)
COMPILER_FLAGS = (
    _text("-I", "DIR", "A folder of headers.", "include_dirs", multiple=True),
    _text("-D", "NAME[=VALUE]", "A macro.", "defines", multiple=True),
    _text("--cflags", "FLAGS", "Further compiler flags for the code under test."),
)
_PROTOCOL = _text(
    "--protocol", "2.1|1.1", "The version of SimpleSerial. Default: 2.1, or what an ELF file answers."
)
_INTERFACE = (
    CIPHER,
    _number("--shares", "Your code's shares, from 1 to 8. Default: 1."),
    *(
        _number(f"--{name}-bytes", f"Your code's {name} buffer. Default: 16.")
        for name in ("key", "input", "output", "random")
    ),
    _text("--command", "C", "An ELF file's command that takes the input. Default: p."),
    _text("--key-command", "C", "An ELF file's command that takes the key. Default: k."),
    _text("--mask-command", "C", "An ELF file's command that takes --random-bytes of masks. Default: m."),
    _number("--baud", "An ELF file's baud rate. Default: its protocol's."),
)
BUILD = (VARIANT, PLATFORM, COMPILER, OPTIMIZE, SET, _PROTOCOL, *COMPILER_FLAGS, *_INTERFACE)
FIRMWARE = _text("--firmware", "FILE", "The .elf or .hex that made stored traces.")
#: What describes that file.
OF_FIRMWARE = (PLATFORM, _PROTOCOL, *_INTERFACE)
SAMPLES_PER_CYCLE = _number("--samples-per-cycle", "Of stored traces. Default: what they say, or else 4.")
FIRST_SAMPLE = _number(
    "--first-sample", "The samples from the trigger to stored traces' first, if they do not say."
)
ON = click.Option(
    ["--on"], type=click.Choice(["sim", "usb"], case_sensitive=False), help="Where it runs. Default: sim."
)
SCOPE = _text("--scope", "MODEL|SERIAL", "Which ChipWhisperer, if several are plugged in.")
USB = (
    SCOPE,
    click.Option(["--gain"], type=float, metavar="DB", help="Default: what suits the first traces."),
)
MODEL = _text(
    "--model", "NAME|FILE", "value, overwrite, pipeline (default), strict, stm32f3, sam4s, or a .json."
)
RULES = _text("--rules", "NAME", "A side of the disputed operand rules; see `masklab list`.")
LEAKAGE = (
    MODEL,
    RULES,
    _number("--noise", "Standard deviation in ADC codes. Default: the model's, or 32.", float),
)
DECRYPT = _flag("--decrypt", "Decrypt instead. Of stored traces: they are decryptions.")
LENGTHS = (
    _number("--ad-bytes", "An AEAD's associated data. Default: 16."),
    _number("--message-bytes", "An AEAD's message. Default: 16."),
)
WINDOW = _text("--window", "WINDOW", "cipher (default), key-schedule, all, rounds:A-B, or function:NAME.")
KEY = _text("--key", "HEX", "The key.")
SEED = _number("--seed", "Repeat an earlier run. Default: a fresh one.")
CALL = (
    WINDOW,
    DECRYPT,
    _flag("--masks-off", "Make every mask and random word zero."),
    SEED,
)
COUNT = _text("-n", "N", "The number of traces, such as 100000, 1e5 or 100k.", "--traces", "n")
VARY = _text(
    "--vary",
    "NAME",
    "What varies: a described function's secret, or an AEAD's nonce (default), ad or message.",
)
ARG = click.Option(
    ["--arg", "arguments"],
    metavar="NAME=VALUES",
    multiple=True,
    callback=_by_name,
    help="A described function's argument: numbers with commas, one number for all, or hex for bytes.",
)
PLAN = (
    _text("--plan", "NAME", "random, fixed-vs-random, semi-fixed, fixed-vs-random-key or random-secrets."),
    KEY,
    ARG,
    VARY,
    *LENGTHS,
    *CALL,
)
FIXED = _text("--fixed", "HEX", "The fixed class's input or key. tvla takes several.", multiple=True)
FILES = (
    _text("--inputs", "FILE", "An array or hex lines of inputs, for stored traces."),
    _text("--outputs", "FILE", "The same for outputs."),
    _text("--keys", "FILE", "The same for keys, or one key for all."),
    _text("--groups", "FILE", "An array of classes: 0 fixed, 1 random."),
)
LABELS = _text("--labels", "FILE", "Your own values for each trace, such as masks, to sort the traces by.")
#: How to read the files of stored traces.
LAYOUT = (
    _text("--channel", "NAME", "Which of a scope's channels, such as 1 or A."),
    _text("--dtype", "TYPE", "Raw binary of this type, such as int8, int16, int16be or float32."),
    _text("--trace-samples", "N", "The samples in each raw trace. In a folder, by default a whole file."),
    _number("--header-bytes", "The bytes to skip at the start of each raw file."),
)
ALIGNING = (
    _flag("--align", "Shift each trace to fit a reference, made from the first traces."),
    _number("--max-shift", "How far alignment looks. Default: a quarter of the trace, or 512 if elastic."),
)
PREPROCESSING = (
    _flag("--remove-offset", "Subtract each trace's own mean."),
    _text("--pass-band", "LOW:HIGH", "Keep only these frequencies, such as 1MHz:20MHz, or :0.1 of the rate."),
    _text("--stop-band", "LOW:HIGH", "Remove these frequencies.", multiple=True),
    _text("--sample-rate", "RATE", "Such as 500MHz, for frequencies in Hz, if the traces do not say it."),
    _text("--clock", "auto|FREQUENCY", "Resample to the device's clock, recovered from each trace."),
    *ALIGNING,
    _text("--align-on", "A:B", "Align, and compare only these samples. Default: those of --samples."),
    _flag("--elastic", "Shift each part of a trace on its own, to undo random delays."),
    _number("--decimate", "Take the mean of each N samples."),
)
ROUND = _text(
    "--round", "first|last|N", "By default the one that runs first. An intermediate's may be a number."
)
BIT = _number("--bit", "One bit of each cell, from 0 for the lowest.")
INTERMEDIATE = _text(
    "--intermediate", "NAME", "A value in the cipher, such as sbox_output, or input, output or an argument."
)
PARTS = (
    ROUND,
    _number("--cell", "One S-box's worth of the intermediate, from 0."),
    BIT,
    _text("--value", "HEX", "Ask whether each cell equals this."),
)
SUMMED = _flag("--summed", "Test only the noisy sum of the effects, as a scope sees it.")
ENGINE = _text("--engine", "masklab|lascar", "Whose code does the sums. Default: masklab.")
SCHEDULER = _text("--scheduler", "ADDRESS|local", "Share the traces among a Dask cluster's workers.")
SAMPLES = _text("--samples", "A:B", "Analyse only these samples, from 0 and without B.")
JOBS = _number("--jobs", "Threads. Default: one for each core.")
PLOT = _text("--plot", "FILE", "Write a plot: .png, .svg, .pdf, or .html to zoom in.")
BASELINE = _text("--baseline", "FILE.json", "An earlier --json result. Its findings do not set the status.")
JSON = _flag("--json", "Print one JSON object.", "as_json")
#: What every command that analyses a TARGET or TRACES takes.
ANALYSIS = (
    COUNT,
    SAMPLES,
    *PREPROCESSING,
    *PLAN,
    FIXED,
    *BUILD,
    ON,
    *USB,
    *LEAKAGE,
    *FILES,
    *LAYOUT,
    JOBS,
    SCHEDULER,
    PLOT,
    JSON,
)
subject = click.argument("subject", nargs=-1, required=True, metavar="TARGET|TRACES")
target = click.argument("target", nargs=-1, required=True)


def add(*options: click.Option) -> Callable[[click.Command], click.Command]:
    """Give a command these options. It goes above `click.command`."""

    def decorate(command: click.Command) -> click.Command:
        command.params.extend(options)
        return command

    return decorate


def given(values: Values, options: Iterable[click.Option]) -> dict[str, Any]:
    """Those of `options` that the user gave, as keyword arguments."""
    pairs = ((str(option.name), values.get(str(option.name))) for option in options)
    return {name: value for name, value in pairs if value is not None and value is not False and value != ()}


def refuse(values: Values, options: Iterable[click.Option], reason: str) -> None:
    """An option that would be ignored is an error."""
    for option in options:
        if given(values, [option]):
            raise click.UsageError(f"{option.opts[0]} does not apply: {reason}")


def one_fixed(values: Values) -> str | None:
    if len(values.get("fixed", ())) > 1:
        raise click.UsageError("only `tvla` on a target takes several --fixed values; give one here")
    return str(values["fixed"][0]) if values.get("fixed") else None
