"""The binary files of oscilloscopes, read by the packages of the extra `scopes`. Samples are in volts."""

import contextlib
import importlib
import io
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError, install_extra
from ..fileio.byte_range import reading, stamp, whole_file
from ..fileio.strided import Strided
from ..traces.stored import Table
from .base import Contents, Format
from .waveforms import of_channels

#: The readers hold a whole file in memory.
MAX_FILE_BYTES = 1 << 30
#: Rohde & Schwarz keeps the samples in a second file, which ends so and has a header of this size.
PAYLOAD_ENDING, _PAYLOAD_HEADER_BYTES = ".Wfm.bin", 8
_TIMESTAMP_BYTES = 8
#: LeCroy's header may follow this much of a remote command's reply.
_LECROY_PREFIX_BYTES = 64
_ONE_READER = threading.Lock()


def _reader(module: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MasklabError(f"{path} is a scope's file; to read it, {install_extra('scopes')}") from None


@dataclass(frozen=True)
class _Segments:
    """A channel whose segments are turned into volts one by one, as they are asked for."""

    count: int
    volts: Callable[[int], Array]

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.volts(0))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.volts(0).dtype

    def __getitem__(self, rows: slice, /) -> Array:
        return np.stack([self.volts(index) for index in range(self.count)[rows]])


def _lecroy(path: Path) -> Contents:
    # It gets bytes, since it would open a path for writing.
    header, _, codes = _reader("lecroyscope.reading.file", path).read(path.read_bytes())
    if codes.size != header["wave_array_count"]:
        raise ValueError(f"it holds {codes.size:,} of its {header['wave_array_count']:,} samples")
    if header["record_type"] not in ("single sweep", "interleaved", "centered RIS", "sequence obsolete"):
        raise MasklabError(f"{path} holds no waveform, but a record of the type {header['record_type']}")
    if header["comm_order"] == 0:  # big-endian, which the reader follows only in the header
        codes = codes.view(codes.dtype.newbyteorder(">"))
    codes = np.atleast_2d(codes)
    gain, offset = header["vertical_gain"], header["vertical_offset"]
    segments = _Segments(len(codes), lambda index: codes[index] * gain - offset)
    return of_channels({f"C{header['wave_source'] + 1}": segments}, header["horiz_interval"])


def _tektronix(path: Path) -> Contents:
    package = _reader("tm_data_types", path)
    wave = package.read_file(str(path))
    if not isinstance(wave, package.AnalogWaveform):
        raise MasklabError(f"{path} holds no analogue waveform, but digital or IQ data")
    if isinstance(wave, package.FastFrameAnalogWaveform):
        segments = _Segments(wave.data_frame_count, wave.frame_array)  # without the summary frame
        wave.frame_info = []  # the reader searches these times for every frame, at a quadratic cost
    else:
        volts = np.asarray(wave.normalized_vertical_values, np.float64)
        segments = _Segments(1, lambda _: volts)
    return of_channels({wave.source_name or "1": segments}, wave.x_axis_spacing)


def _keysight(path: Path) -> Contents:
    """Through RigolWFM's parser, since its own interface refuses segments."""
    parser = _reader("RigolWFM.agilent_agxx_bin", path).AgilentAgxxBin
    channels, interval = defaultdict[str, list[Array]](list), None
    for wave in parser.from_bytes(path.read_bytes()).waveforms:
        header = wave.wfm_header
        kinds = [buffer.data_header.buffer_type for buffer in wave.buffers]
        if parser.BufferTypeEnum.maximum_float32 in kinds:
            raise MasklabError(f"{path} was taken with peak detection; capture in normal mode")
        if kinds == [parser.BufferTypeEnum.normal_float32]:
            label, interval = header.waveform_label.strip() or "1", header.x_increment
            volts = np.frombuffer(wave.buffers[0].data_raw, "<f4", header.n_pts)
            channels[f"CH{label}" if label.isdigit() else label].append(volts)
    return of_channels({name: np.stack(parts) for name, parts in channels.items()}, interval)


def _rohde_schwarz(path: Path) -> Contents:
    """RigolWFM decodes one acquisition. In a history they follow one another, each after any timestamp."""
    reader = _reader("RigolWFM.rohde_schwarz", path)
    _, tags = reader._load_xml_tags(str(path))
    number, text = partial(reader._tag_int, tags), partial(reader._tag_value, tags)
    if not text("TraceType").endswith(("NORMAL", "AVERAGE")):
        raise MasklabError(f"{path} holds no waveform, but a trace of the type {text('TraceType')}")
    sources, form, count = reader._active_sources(tags), text("SignalFormat"), number("NumberOfAcquisitions")
    recorded, length = number("SignalHardwareRecordLength"), number("RecordLength")
    channel_bytes = {0: 1, 1: 2}.get(code := reader._expected_format_code(form), 4)
    size = recorded * (channel_bytes * len(sources) + (8 if "XYDOUBLE" in form else 0))
    skipped = _TIMESTAMP_BYTES if tags.get("TimestampState", {}).get("Value") == "eRS_ONOFF_ON" else 0
    payload = whole_file(path.with_name(path.stem + PAYLOAD_ENDING))
    if payload.size != (needed := _PAYLOAD_HEADER_BYTES + count * (skipped + size)):
        raise ValueError(f"{payload.path.name} has {payload.size:,} bytes, where {needed:,} are due")
    if int.from_bytes(payload.head(4), "little") != code:
        raise ValueError(f"{payload.path.name} holds another type of sample")
    byte = np.dtype(np.uint8)
    rows = Strided(payload, _PAYLOAD_HEADER_BYTES + skipped, (count, size), byte, pitch=skipped + size)
    layout = (form, len(sources), recorded, number("LeadingSettlingSamples"), length, sources, tags)

    def decode(index: int) -> Any:
        return reader._decode_single_acquisition(rows[index : index + 1].tobytes(), *layout)

    def volts(channel: int, index: int) -> Array:
        return np.asarray(decode(index)[2][channel])

    channels = {
        f"CH{slot + 1}": _Segments(count, partial(volts, at)) for at, (_, slot, _) in enumerate(sources)
    }
    return of_channels(channels, decode(0)[1])


def _others(path: Path) -> Contents:
    """Rigol's files, and whatever else RigolWFM knows."""
    reader = _reader("RigolWFM.wfm", path)
    try:
        reader.detect_model(str(path))
    except reader.Parse_WFM_Error:
        raise MasklabError(_unknown(path)) from None
    # It prints its doubts, which must not get into a result.
    with contextlib.redirect_stdout(sys.stderr or io.StringIO()):
        found = [one for one in reader.Wfm.from_file(str(path)).channels if one.volts is not None]
    channels = {one.name.replace(" ", ""): np.asarray(one.volts)[None] for one in found if len(one.volts)}
    return of_channels(channels, found[0].seconds_per_point if found else None)


def _unknown(path: Path) -> str:
    return f"{path} is no scope's file that masklab knows; for raw binary, give `dtype=` and `trace_samples=`"


def _loader(path: Path) -> Callable[[Path], Contents]:
    head = whole_file(path).head(_LECROY_PREFIX_BYTES)
    if b"WAVEDESC" in head:
        return _others if b"LECROY_1_0" in head else _lecroy
    if head[2:7] == b":WFM#":
        return _tektronix
    if head[:4] in (b"AG01", b"AG03", b"AG10"):
        return _keysight
    return _rohde_schwarz if head.startswith(b"<?xml") else _others


@lru_cache(maxsize=2)
def _load(path: Path, _: tuple[int, ...]) -> Contents:
    if (size := whole_file(path).size) > MAX_FILE_BYTES:
        raise MasklabError(
            f"{path} has {size >> 20:,} MB, and the limit for a scope's file is {MAX_FILE_BYTES >> 20:,} MB; "
            "save fewer segments in each file, and name their folder"
        )
    with reading(path, Exception):
        return _loader(path)(path)


def _loaded(path: Path) -> Contents:
    with _ONE_READER, reading(path):
        return _load(path, stamp(path))


class _Channel:
    """One channel of a file. It pickles without the samples."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        with reading(path, Exception):
            self.shape, self.dtype = self._table.shape, self._table.dtype

    @property
    def _table(self) -> Table:
        return _loaded(self._path).arrays[self._name]

    def __getitem__(self, rows: slice, /) -> Array:
        with reading(self._path, Exception):
            return self._table[rows]


def _read(path: Path, _: str | None) -> Contents:
    if path.name.endswith(PAYLOAD_ENDING):
        path = path.with_name(path.name.removesuffix(PAYLOAD_ENDING) + ".bin")
    found = _loaded(path.absolute())
    channels: dict[str, Table] = {name: _Channel(path.absolute(), name) for name in found.arrays}
    return replace(found, arrays=channels, notes=[])


def _is_numbered_lecroy(path: Path) -> bool:
    """Older LeCroy scopes count their files in the suffix, as in SC1.000."""
    return (
        path.suffix[1:].isdigit()
        and path.is_file()
        and b"WAVEDESC" in whole_file(path).head(_LECROY_PREFIX_BYTES)
    )


SCOPE = Format("scope", (".trc", ".wfm", ".isf", ".bin"), _read, claims=_is_numbered_lecroy)
