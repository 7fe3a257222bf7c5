"""Reading CSV and Parquet files of numbers."""

import glob
import re
from pathlib import Path
from typing import Any

import numpy as np

from mpctensor.graph.special import Array

# Beyond this float64 cannot tell whole numbers apart, which would make different ids equal.
_LARGEST_EXACT = 2**53
_VALUE = re.compile(r"true|false|[-+]?inf(inity)?|[\W_]*\d[\W\d_]*(e[-+]?\d+)?")
_NO_VALUE = re.compile(r"\W*|column\d+|#.*|(\W*(na|n/a|nan|nat|null|nil|none|missing|unknown)\W*)(_\d+)?")
_ADVICE = (
    "A table is one row of column names and then plain numbers with a decimal point: "
    "no title, total or text cells, no units and no thousands separators."
)


def _could_be_data(cells: list[str]) -> bool:
    """Whether a row has a number, in any notation, or a truth value, or nothing but marks for "missing"."""
    texts = [cell.strip("'\" ").casefold() for cell in cells]
    return any(map(_VALUE.fullmatch, texts)) or all(map(_NO_VALUE.fullmatch, texts))


def _cells(path: Path, header: bool | None) -> tuple[list[str], list[Array], list[Array]]:
    """The column names, and for each column its numbers (NaN if a cell is none) and where it is empty."""
    try:
        import duckdb
    except ImportError:
        raise ValueError("reading CSV and Parquet needs DuckDB; install mpctensor with its `tables` extra") from None
    # DuckDB would read a relative path as a possible URL, and brackets or stars as a pattern.
    literal = glob.escape(str(path.resolve(strict=True)))
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            relation: Any
            if path.suffix.lower() == ".parquet":
                relation = database.read_parquet(literal, hive_partitioning=False)
            else:
                # Left to itself, DuckDB skips a title, and with it any rows before a change in length.
                first_row = {"header": True} if header is None else {"header": header, "skiprows": 0}
                relation = database.read_csv(literal, all_varchar=True, hive_partitioning=False, **first_row)
            places = range(1, len(relation.columns) + 1)
            truth = "case lower(trim(#{}::varchar)) when 'true' then 1 when 'false' then 0 end"
            numbers = [f"coalesce(try_cast(#{i} as double), {truth.format(i)}, 'nan') as number{i}" for i in places]
            gaps = [f"coalesce(trim(#{i}::varchar), '') = '' as gap{i}" for i in places]
            arrays = list(relation.project(", ".join(numbers + gaps)).fetchnumpy().values())
            return [name.strip() for name in relation.columns], arrays[: len(places)], arrays[len(places) :]
    except duckdb.Error as error:
        # The rest of DuckDB's message quotes the file's rows.
        raise ValueError(
            f"cannot read {path} as a table in UTF-8 with one kind of line end: {str(error).splitlines()[0]}"
        ) from None


def read_table(path: Path, header: bool | None = None) -> tuple[Array, list[str]]:
    """A float64 matrix and its column names. Rows with no cells at all, and unnamed empty columns, are left out.

    The names become public. So unless `header` says which it is, a first row that could be data is refused.
    """
    names, numbers, gaps = _cells(path, header)
    kept = [i for i, name in enumerate(names) if not (gaps[i].all() and name in (f"column{i}", f"column{i:02d}"))]
    names, values, empty = [names[i] for i in kept], np.column_stack(numbers)[:, kept], np.column_stack(gaps)[:, kept]
    # When rows differ in length, DuckDB skips those before the last change, or finds no separator.
    unsplit = len(names) == 1 and any(separator in names[0] for separator in ",;\t|")
    if unsplit and path.suffix.lower() != ".parquet":
        raise ValueError(f"{path} needs a row of column names, and the same number of cells in every row")
    if header is None and path.suffix.lower() != ".parquet" and _could_be_data(names):
        raise ValueError(
            f"the row of {path} that would give the column names could be data, and names are public. Add names or "
            "pass --no-header; if that row is the names, pass --header. All rows must have the same number of cells."
        )
    filled: Array = ~np.asarray(empty.all(1)) if len(names) > 1 else np.ones(len(values), bool)
    if not filled.any():
        raise ValueError(f"{path} has no rows")
    if (bad := np.argwhere(~(np.abs(values) < _LARGEST_EXACT) & filled[:, None])).size:
        row, column = bad[0]
        if np.isfinite(values[row, column]):
            problem = "too large to keep every digit"
        else:
            problem = "empty" if empty[row, column] else "not a number"
        raise ValueError(f"in {path}, the cell in data row {row + 1}, column {names[column]!r} is {problem}. {_ADVICE}")
    return values[filled], names
