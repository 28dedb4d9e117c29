"""What all other packages build on: ciphers, traces and their files, instruction sets and leakage models."""

from . import ciphers
from .errors import MasklabError
from .formats import open_traces
from .formats.saving import save_traces
from .formats.traceset import TraceSet
from .traces.source import Batch, TraceSource

__all__ = ["Batch", "MasklabError", "TraceSet", "TraceSource", "ciphers", "open_traces", "save_traces"]
