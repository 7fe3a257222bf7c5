"""Checking a function on shares against the same function in plaintext."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpctensor.client import session
from mpctensor.client.local import local
from mpctensor.client.plaintext import plaintext
from mpctensor.display import render_table
from mpctensor.errors import RangeError
from mpctensor.graph.kinds import FLOAT64, Kind
from mpctensor.graph.special import Array
from mpctensor.ops.core import kind
from mpctensor.ops.running import evaluate, tensors_in
from mpctensor.ops.tracing import setting
from mpctensor.tensor import RttTensor

_PACKAGE = str(Path(__file__).parent)


def default_tolerance(of: Kind) -> float:
    """Ten times the error of one function."""
    return 1e-6 if of is FLOAT64 else 1e-3


@dataclass(frozen=True)
class Finding:
    op: str
    source: str
    """The file and line that called the op."""
    error: float
    """The largest difference, relative to `max(1, |plaintext|)`."""
    problem: str | None
    """"overflows", "underflows" or "drifts"."""

    def __str__(self) -> str:
        return f"{self.op} at {self.source} {self.problem} (error {self.error:.2g})"


@dataclass(frozen=True)
class Report:
    max_error: float
    """Over the function's results, relative to `max(1, |plaintext|)`. Infinite after an overflow."""
    tolerance: float
    ops: list[Finding]

    @property
    def first_problem(self) -> Finding | None:
        return next((finding for finding in self.ops if finding.problem), None)

    def __str__(self) -> str:
        rows = [(finding.op, finding.source, finding.problem or "", f"{finding.error:.1e}") for finding in self.ops]
        verdict = f"first problem: {self.first_problem}" if self.first_problem else "no op overflows or drifts"
        table = render_table(("op", "source", "problem", "error"), rows, left=3)
        return f"{table}\nmax error {self.max_error:.2g}; {verdict}"


def _caller() -> str:
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals.get("__name__", "").startswith("numpy.")
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _trace(fn: Callable[..., Any], arrays: tuple[Any, ...]) -> tuple[list[tuple[str, str, RttTensor]], list[RttTensor]]:
    """Each op's results with their label and source, and the function's own results."""
    inputs = [RttTensor(array) for array in arrays]
    steps = [(f"input {position}", _caller(), x.copy()) for position, x in enumerate(inputs)]

    def observe(label: str, result: Any) -> None:
        steps.extend((label, _caller(), x.copy()) for x in tensors_in(result))

    with setting(observer=observe):
        outputs = list(tensors_in(fn(*inputs)))
    if not outputs:
        raise TypeError("the function must return tensors, or lists or dicts of them")
    # A tensor with a mask in it has a meaning only to the softmax or maximum that follows.
    evaluate([x for *_, x in steps if not x.node.masked], outputs)
    return steps, outputs


def _value(x: RttTensor) -> Array | None:
    try:
        return x.reveal()
    except RangeError:
        return None


def _error(got: Array | None, expected: Array | None) -> float:
    if got is None or expected is None:
        return np.inf
    finite = np.isfinite(expected)
    if (np.isfinite(got) != finite).any():
        return np.inf
    if expected.dtype.kind != "f":
        # Integers are exact, so any difference is a whole error.
        return float((got != expected).any())
    return float(np.max(np.abs(got[finite] - expected[finite]) / np.maximum(1, np.abs(expected[finite])), initial=0))


def _finding(op: str, source: str, x: RttTensor, expected: Array | None, tolerance: float | None) -> Finding:
    got, of = _value(x), kind(x)
    error, problem = _error(got, expected), None
    if got is None:
        problem = "overflows" if expected is not None else "is undefined"
    elif error > (tolerance or default_tolerance(of)):
        problem = "drifts"
    elif of.is_float and expected is not None:
        # Small elements beside large ones are just rounding. A whole tensor that has lost its digits is not.
        finite = np.isfinite(expected)
        size = np.abs(expected[finite]).max(initial=0)
        if 2.0**-44 < size < 10 * np.abs(got[finite] - expected[finite]).max(initial=0):
            problem = "underflows"
    return Finding(op, source, error, problem)


def compare(fn: Callable[..., Any], *arrays: Any, tolerance: float | None = None) -> Report:
    """Run `fn` on the arrays securely and in plaintext, and report the error of each op. `print` the report.

    It uses the current parties, or starts local ones. Every inner value is revealed to this client. An op
    drifts when its error passes `tolerance`: by default 1e-3 in float32 and 1e-6 in float64.
    """
    with plaintext():
        steps, outputs = _trace(fn, arrays)
        expected, wanted = [_value(x) for *_, x in steps], [_value(x) for x in outputs]
    with nullcontext() if session.is_secure() else local():
        steps, outputs = _trace(fn, arrays)
        if len(steps) != len(expected):
            raise ValueError("the function ran different ops securely and in plaintext")
        findings = [
            _finding(*s, value, tolerance) for s, value in zip(steps, expected, strict=True) if not s[2].node.masked
        ]
        errors = [_error(_value(x), value) for x, value in zip(outputs, wanted, strict=True)]
    return Report(max(errors), tolerance or max(default_tolerance(kind(x)) for x in outputs), findings)


def assert_close(fn: Callable[..., Any], *arrays: Any, tolerance: float | None = None) -> None:
    """Raise AssertionError, with the report of `compare`, unless `fn`'s secure results match plaintext."""
    report = compare(fn, *arrays, tolerance=tolerance)
    if not report.max_error <= report.tolerance:
        raise AssertionError(f"secure and plaintext results differ by more than {report.tolerance:g}\n{report}")
