"""Reads a FlatBuffer without its generated classes."""

import mmap
import struct
from typing import Any

from flatbuffers import number_types, table

# What reading a damaged one raises.
DAMAGE = (struct.error, TypeError, IndexError, ValueError, OverflowError)


class Table:
    """A FlatBuffer table whose fields are read by slot number."""

    def __init__(self, data: mmap.mmap, position: int) -> None:
        self.data = data
        self._table = table.Table(data, position)

    @classmethod
    def root(cls, data: mmap.mmap, start: int) -> "Table":
        return cls(data, start + struct.unpack_from("<I", data, start)[0])

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def has(self, slot: int) -> bool:
        return bool(self._offset(slot))

    def number(self, slot: int, flags: Any = number_types.Int32Flags) -> Any:
        return self._table.GetSlot(4 + 2 * slot, flags.py_type(0), flags)

    def text(self, slot: int) -> str:
        offset = self._offset(slot)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def length(self, slot: int) -> int:
        return int(self._table.VectorLen(offset)) if (offset := self._offset(slot)) else 0

    def place_of(self, slot: int) -> int:
        """Where the field itself lies. It must be there."""
        return int(self._table.Pos + self._offset(slot))

    def numbers(self, slot: int, code: str) -> tuple[int, ...]:
        if not (offset := self._offset(slot)):
            return ()
        return struct.unpack_from(f"<{self._table.VectorLen(offset)}{code}", self.data, self._table.Vector(offset))

    def tables(self, slot: int) -> list["Table"]:
        distances = self.numbers(slot, "I")
        start = self.start_of(slot) if distances else 0
        return [Table(self.data, start + 4 * index + distance) for index, distance in enumerate(distances)]

    def texts(self, slot: int) -> list[str]:
        places = range(len(self.numbers(slot, "I")))
        return [self._table.String(self.start_of(slot) + 4 * place).decode() for place in places]

    def span(self, slot: int) -> slice:
        """Where a vector of bytes lies."""
        start = self.start_of(slot) if self.has(slot) else 0
        return slice(start, start + (self._table.VectorLen(self._offset(slot)) if start else 0))

    def table(self, slot: int) -> "Table":
        return Table(self.data, self._table.Indirect(self._table.Pos + self._offset(slot)))

    def union(self) -> tuple[int, "Table"]:
        return self.number(0, number_types.Uint8Flags), self.table(1)

    def start_of(self, slot: int) -> int:
        """Where the elements of a vector begin."""
        return int(self._table.Vector(self._offset(slot)))
