"""Named values inside a cipher, worked out for each trace from its key and its data."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead, BlockCipher, Primitive
from ...core.errors import MasklabError
from ...core.parsing import choose, find_name, parse_hex, whole_number
from ...core.traces.metadata import argument_roles, cipher_of, decrypts, known_cipher
from ...core.traces.source import Batch, TraceSource
from ..health.answers import Claim

#: The traces' own data, which need neither key nor cipher.
_PUBLIC = {"input": "inputs", "output": "outputs"}
#: The user's own values, which `open_traces` adds.
_LABELS = "labels"
#: A round's input XOR its output.
_CHANGE = "round_change"
#: The values that pass from one round to another, and where that round lies.
_NEIGHBOUR = {"sbox_input": -1, "round_output": 1}
#: Longer text is no round's number.
_MOST_DIGITS = 8


@dataclass(frozen=True)
class Intermediate:
    """A value inside a cipher, by which `tvla` and `snr` sort the traces.

    It belongs to an encryption, or to an AEAD's first call of its cipher.

    Attributes:
        name: One of the cipher's intermediates, such as `sbox_output`. Or `round_change`, which is a
            round's input XOR its output. Or `input` or `output`, which need neither cipher nor key. Or
            an argument of a described function, whose cells are its bytes. Or `labels`, for those that
            `open_traces` was given.
        round: The round, counted from 1, or `"first"` or `"last"`. By default it is the one that runs first,
            which in a decryption is the last.
        cell: The one cell to test, counted from 0. A cell is one S-box's worth. By default all are tested.
        bit: The one bit of each cell to test, with 0 the least significant. By default all are tested.
        value: In place of `bit`, sort the traces by whether a cell equals this.
        cipher: The cipher's name, if the traces do not say it.
        key: The key, as bytes or hex. It is needed if the traces hold none, and replaces any that they do.
    """

    name: str = "sbox_output"
    round: int | str | None = None
    cell: int | None = None
    bit: int | None = None
    value: int | None = None
    cipher: str | None = None
    key: bytes | str | None = field(default=None, repr=False)


def parse_round(value: int | str, rounds: int) -> int:
    """A round's number, `first` or `last`."""
    if isinstance(value, str):
        text = value.strip()
        if not (text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS):
            return 1 if choose(text, ("first", "last"), "round") == "first" else rounds
        value = int(text)
    return whole_number(value, "the round", 1, rounds)


def default_intermediate(source: TraceSource) -> str:
    """A described function's first secret, or else what leaves its first S-boxes. Labels come first."""
    if not source.only_once and not source.is_simulation and _LABELS in source.read(0, 1).arguments:
        return _LABELS
    is_backwards = decrypts(source) and not isinstance(known_cipher(source, None), Aead)
    after_sbox = "sbox_input" if is_backwards else "sbox_output"
    return next((name for name, role in argument_roles(source).items() if role == "secret"), after_sbox)


class Labeller:
    """Computes an `Intermediate` for each trace of a source, against which it has been checked.

    `classes` is the number of values that a cell can take. A question is one way to split the traces in two.
    """

    def __init__(self, source: TraceSource, wanted: Intermediate | str) -> None:
        if isinstance(wanted, str):
            wanted = Intermediate(wanted)
        self._wanted = wanted
        self._block: Primitive | None = None
        self._claimed = known_cipher(source, wanted.cipher)
        self._decrypts = decrypts(source)
        self._key: bytes | None = None
        #: The columns whose bytes are the cells as they are, by the name that asks for each.
        self._columns = {name: name for name in argument_roles(source)} or _PUBLIC
        if find_name(wanted.name, [_LABELS]):
            self._columns = {_LABELS: _LABELS}
        if argument_roles(source) or find_name(wanted.name, self._columns):
            self._name = self.title = choose(wanted.name, self._columns, "argument")
            self.classes = 256
        else:
            self._name_in_cipher(source)
        cell_count = self._all_cells(source.read(0, 1)).shape[1]
        self.cells = range(cell_count)
        if wanted.cell is not None:
            cell = whole_number(wanted.cell, "the cell", 0, cell_count - 1)
            self.cells = range(cell, cell + 1)
        if wanted.bit is not None and wanted.value is not None:
            raise MasklabError("give `bit=` or `value=`, not both")
        bits = self.classes.bit_length() - 1
        self._bits = range(bits) if wanted.bit is None else [whole_number(wanted.bit, "the bit", 0, bits - 1)]
        self._questions = [f"bit {bit}" for bit in self._bits]
        if wanted.value is not None:
            self._questions = [f"equal to {whole_number(wanted.value, 'the value', 0, self.classes - 1):#x}"]
        self.is_binary = wanted.bit is not None or wanted.value is not None

    def _name_in_cipher(self, source: TraceSource) -> None:
        wanted = self._wanted
        cipher = cipher_of(source, wanted.cipher)
        self._aead = cipher if isinstance(cipher, Aead) else None
        self._block = block = cipher.primitive
        known = replace(block, rounds=1).intermediates(bytes(block.key_bytes), bytes(block.block_bytes))
        self._name = choose(wanted.name, [*known, _CHANGE, *_PUBLIC], f"intermediate of {cipher.name}")
        runs_first = "last" if self._decrypts and not self._aead else "first"
        self._round = parse_round(runs_first if wanted.round is None else wanted.round, block.rounds)
        self._key = None if wanted.key is None else parse_hex(wanted.key, "the key", cipher.key_bytes)
        cell_bits = 8 * block.block_bytes // known["sbox_input"].shape[2]
        self.classes = 1 << cell_bits
        self.title = f"{self._name} of round {self._round}"

    @property
    def may_be_key(self) -> bool:
        return self._name in ("round_key", _LABELS)

    @property
    def is_public(self) -> bool:
        return self._block is None

    def rounds_that_hold_it(self) -> list[int] | None:
        """The rounds that handle it, counted as they run and with its own first, or None if unknown."""
        if self._block is None:
            if self._name == _LABELS or self._claimed is None or isinstance(self._claimed, Aead):
                return None
            return [1 if self._name == "input" else self._claimed.rounds]
        rounds = [self._round, self._round + _NEIGHBOUR.get(self._name, 0)]
        if self._decrypts and not self._aead:
            return [self._block.rounds + 1 - number for number in rounds]
        return rounds

    def claim(self) -> Claim:
        """What a test on it relies on."""
        return Claim(
            self._claimed,
            self._decrypts,
            self._key,
            uses_data=True,
            uses_keys=not self.is_public and self._key is None,
        )

    def _all_cells(self, batch: Batch) -> Bytes:
        if self._block is None:
            return np.ascontiguousarray(_column(batch, self._columns[self._name])).view(np.uint8)
        blocks = batch.nonces if self._aead and batch.nonces is not None else _column(batch, "inputs")
        keys: Array | bytes | None = self._key
        if keys is None:
            if batch.keys is None:
                raise MasklabError(
                    f"these traces hold no keys, which {self._name} needs; give the intermediate `key=`"
                )
            keys = batch.keys if (batch.keys != batch.keys[:1]).any() else batch.keys[:1]
        if self._aead:
            text = None if batch.nonces is None else batch.inputs
            ad, message = (b"" if rows is None else rows for rows in (batch.ad, text))
            keys, blocks = self._aead.first_call(keys, blocks, ad, message, self._decrypts)
        elif self._decrypts and isinstance(self._block, BlockCipher):
            blocks = self._block.decrypt(keys, blocks)
        # One round more is kept, since a cipher's last round may differ from the others.
        shorter = replace(self._block, rounds=min(self._round + 1, self._block.rounds))
        values = {
            name: rounds[self._round - 1] for name, rounds in shorter.intermediates(keys, blocks).items()
        }
        values[_CHANGE] = values["sbox_input"] ^ values["round_output"]
        return np.asarray(values[self._name])

    def values(self, batch: Batch) -> Bytes:
        """The chosen cells, indexed [trace, cell]."""
        return self._all_cells(batch)[:, self.cells.start : self.cells.stop]

    def answers(self, batch: Batch) -> Bytes:
        """The chosen bits of the chosen cells, or whether they equal the value, indexed [trace, question]."""
        cells = self.values(batch)
        value = self._wanted.value
        if value is not None:
            return np.asarray(cells == value, np.uint8)
        bits = (cells[:, :, None] >> np.array(self._bits, np.uint8)) & 1
        return np.asarray(bits).reshape(len(cells), -1)

    def cell_names(self) -> list[str]:
        return [f"{self.title}, cell {cell}" for cell in self.cells]

    def questions(self) -> list[str]:
        return [f"{cell}, {question}" for cell in self.cell_names() for question in self._questions]


def _column(batch: Batch, name: str) -> Bytes:
    if (column := batch.columns().get(name)) is None or not column.shape[1]:
        raise MasklabError(f"these traces have no {name}, which this test needs; open them with `{name}=`")
    return column
