"""Write the tables in the docs that come from the code: python -m docs.generate"""

import inspect
import re
from collections.abc import Iterable

import numpy as np
import onnx

import mpctensor as mt
from docs.pages import replace, table
from mpctensor.onnx import classical, interpreter
from mpctensor.ops.numpy_api import TABLE
from mpctensor.ops.rtt.naming import OPS
from tests.sweeps import FUNCTIONS, RANGES, sweep


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(items)))


def signature(function: object) -> str:
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", ", ".join(map(str, parameters)))


def rtt_ops() -> str:
    return table(("Op", "Result"), [(f"`{name}({signature(op)})`", op.__doc__) for name, op in sorted(OPS.items())])


def numpy_functions() -> str:
    return names(f.__name__ if getattr(np, f.__name__, None) is f else f"linalg.{f.__name__}" for f in TABLE)


def onnx_operators() -> str:
    standard = {schema.name for schema in onnx.defs.get_all_schemas()}
    return names(standard & {*interpreter.OPERATORS, *classical.LOWERINGS, "Constant"})


def errors() -> str:
    def cells(name: str, dtype: str) -> list[object]:
        error, rounds, sent = sweep(name, dtype)
        return [f"{error:.0e}" if error else 0, rounds, round(sent)]

    with mt.local():
        rows = [[f"`{name}`", *(cell for dtype in RANGES for cell in cells(name, dtype))] for name in FUNCTIONS]
    return table(("Function", "float32 error", "rounds", "bytes", "float64 error", "rounds", "bytes"), rows)


SECTIONS = {rtt_ops: "ops.md", numpy_functions: "ops.md", onnx_operators: "onnx.md", errors: "numerics.md"}

if __name__ == "__main__":
    for section, page in SECTIONS.items():
        replace(page, section.__name__, section())
