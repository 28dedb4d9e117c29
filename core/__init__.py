"""What all other packages build on: ciphers, traces and their files, instruction sets and leakage models."""

from . import ciphers
from .errors import MasklabError
from .formats import open_traces
from .formats.model_file import load_model
from .formats.saving import save_traces
from .formats.traceset import TraceSet
from .leakage.model import LeakageModel
from .traces.source import Batch, TraceSource

__all__ = [
    "Batch",
    "LeakageModel",
    "MasklabError",
    "TraceSet",
    "TraceSource",
    "ciphers",
    "load_model",
    "open_traces",
    "save_traces",
]
