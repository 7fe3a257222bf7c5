"""Secret tables with named columns, and ways to combine those of several owners."""

from collections.abc import Iterable, Sequence
from typing import Any

from mpctensor.ops.core import lift, undefined_where
from mpctensor.ops.elementwise import assume_within, minimum, where
from mpctensor.ops.indexed import gather
from mpctensor.ops.shapes import concatenate, pad
from mpctensor.ops.sorting import count_below, sort_by
from mpctensor.ops.tracing import run_op
from mpctensor.owners import storage
from mpctensor.tensor import RttTensor


def _folded(name: str) -> str:
    return name.strip().casefold()


class Table:
    """A 2-d tensor `values` and its public `columns`. Names match whatever their letter case."""

    def __init__(self, values: Any, columns: Sequence[str]) -> None:
        self.values, self.columns = lift(values), list(columns)
        if self.values.shape[1:] != (len(self.columns),):
            raise ValueError(f"{len(self.columns)} column names do not fit shape {self.values.shape}")
        self._places = {_folded(name): place for place, name in enumerate(self.columns)}
        if twice := [name for place, name in enumerate(self.columns) if self._places[_folded(name)] != place]:
            raise ValueError(f"the column {twice[0]!r} appears twice")

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Table({len(self)} rows, columns={self.columns})"

    def place(self, name: str) -> int:
        if _folded(name) not in self._places:
            raise KeyError(f"there is no column {name!r}; the table has {self.columns}")
        return self._places[_folded(name)]

    def __getitem__(self, names: str | Sequence[str]) -> RttTensor:
        """One column, or a list of them as a matrix."""
        return self.values[:, self.place(names) if isinstance(names, str) else [self.place(name) for name in names]]

    def store(self, name: str, users: Iterable[str] = ()) -> None:
        storage.store(name, self.values, users, self.columns)


def load(name: str) -> Table:
    """A table that was uploaded or stored as `"owner/name"`."""
    values, columns = storage.load_with_columns(name)
    if not columns:
        raise ValueError(f"{name} has no column names; use mt.load")
    return Table(values, columns)


def by_rows(first: Table, *others: Table) -> Table:
    """All rows of tables that have the same columns, in any order."""
    if odd := [table for table in others if {*map(_folded, table.columns)} != {*map(_folded, first.columns)}]:
        raise ValueError(f"the columns {odd[0].columns} differ from {first.columns}")
    return Table(concatenate([table[first.columns] for table in (first, *others)]), first.columns)


def by_columns(*tables: Table) -> Table:
    """All columns of tables whose rows are already aligned."""
    return Table(concatenate([table.values for table in tables], 1), [name for t in tables for name in t.columns])


def _matching_rows(ids: RttTensor, keys: RttTensor, rows: RttTensor) -> tuple[RttTensor, RttTensor]:
    keys, rows = sort_by(keys, rows)
    repeated = pad(keys[1:] == keys[:-1], [(0, 1)])
    place = assume_within(minimum(count_below(keys, ids, inclusive=False), len(keys) - 1), len(keys).bit_length())
    found = gather(concatenate([keys[:, None], repeated[:, None], rows], 1), place, 0)
    matched = found[:, 0] == ids
    return undefined_where((matched & (found[:, 1] != 0))[:, None], where(matched[:, None], found[:, 2:], 0)), matched


def join(left: Table, right: Table, on: str) -> tuple[Table, RttTensor]:
    """Each row of `left` with the columns of the row of `right` that has its id, and a secret mask of the matches.

    A row with no match gets zeros, so no size depends on the overlap. One whose id is in `right` twice gets NaN.
    """
    others = [name for place, name in enumerate(right.columns) if place != right.place(on)]
    if not len(right):
        raise ValueError("the right table has no rows")
    rows, matched = run_op("join", _matching_rows, left[on], right[on], right[others])
    return by_columns(left, Table(rows, others)), matched
