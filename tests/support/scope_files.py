"""Writers of scopes' files, from the makers' descriptions of the formats."""

import struct
from pathlib import Path

import numpy as np

GAIN, OFFSET, INTERVAL = 2.0**-10, 0.25, 2e-9


def volts(codes):
    return codes * GAIN - OFFSET


def lecroy(path, codes, order="<", channel=1):
    """A WAVEDESC block of template 2.3, a time for each segment, and 16-bit codes."""
    codes = np.atleast_2d(codes)
    times = bytes(16 * len(codes) if len(codes) > 1 else 0)
    header = bytearray(346)
    for offset, form, *values in (
        (0, "16s16s", b"WAVEDESC", b"LECROY_2_3"),
        (32, "hhi", 1, order == "<", 346),
        (48, "i", len(times)),
        (60, "i", 2 * codes.size),
        (116, "i", codes.size),
        (144, "i", len(codes)),
        (156, "ff", GAIN, OFFSET),
        (176, "f", INTERVAL),
        (296, "dbbbbh", 1.0, 2, 3, 4, 5, 2020),
        (344, "h", channel - 1),
    ):
        struct.pack_into(order + form, header, offset, *values)
    Path(path).write_bytes(b"#9000000000" + header + times + codes.astype(order + "i2").tobytes())


def tektronix(path, codes):
    """Written by Tektronix's own package. Several rows make a FastFrame file."""
    import tm_data_types

    if codes.ndim == 1:
        wave = tm_data_types.AnalogWaveform()
        wave.y_axis_values = codes.astype(np.int16)
    else:
        wave = tm_data_types.FastFrameAnalogWaveform.create_fastframe(*codes.shape)
        wave._frame_data[:] = codes
    wave.y_axis_spacing, wave.y_axis_offset, wave.x_axis_spacing = GAIN, -OFFSET, INTERVAL
    tm_data_types.write_file(str(path), wave)


def keysight(path, channels, cookie=b"AG10"):
    """Each channel's segments in turn. Rigol's MSO5000 writes the same after the cookie RG01."""
    records = []
    for label, codes in channels.items():
        for index, row in enumerate(codes, len(codes) > 1):
            fields = (140, 1, 1, len(row), 1, 1e-6, 0, INTERVAL, 0, 2, 1, b"", b"", b"X:1", label.encode())
            header = struct.pack("<5If3d2I16s16s24s16sdI", *fields, index * 1e-3, index)
            records.append(
                header + struct.pack("<I2HI", 12, 1, 4, 4 * len(row)) + volts(row).astype("<f4").tobytes()
            )
    body = b"".join(records)
    Path(path).write_bytes(cookie + struct.pack("<2I", 12 + len(body), len(records)) + body)


def rohde_schwarz(path, codes, timestamps=False):
    """A history of float samples, each acquisition between three samples for settling at either end."""
    length = codes.shape[1]
    settings = {
        "SignalFormat": "eRS_SIGNAL_FORMAT_FLOAT",
        "TraceType": "eRS_TRACE_TYPE_NORMAL",
        "NumberOfAcquisitions": len(codes),
        "RecordLength": length,
        "SignalHardwareRecordLength": length + 6,
        "LeadingSettlingSamples": 3,
        "MultiChannelExport": "eRS_ONOFF_OFF",
        "Source": "eRS_SIGNAL_SOURCE_CH2_TR1",
        "TimestampState": f"eRS_ONOFF_{'ON' if timestamps else 'OFF'}",
        "XStart": 0,
        "XStop": length * INTERVAL,
    }
    lines = "".join(f'<Prop Name="{name}" Value="{value}"/>' for name, value in settings.items())
    Path(path).write_text(
        f'<?xml version="1.0"?><Database SaveItemType="Data"><Group>{lines}</Group></Database>'
    )
    rows = (bytes(8 * timestamps) + np.pad(volts(row), 3).astype("<f4").tobytes() for row in codes)
    Path(path).with_suffix(".Wfm.bin").write_bytes(struct.pack("<2I", 4, length + 6) + b"".join(rows))
