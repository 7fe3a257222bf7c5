"""What every op is made of: operands in a common dtype, and primitives applied to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpctensor.client.session import Session, current
from mpctensor.errors import RangeError
from mpctensor.graph import validity
from mpctensor.graph.kinds import BOOL, FLOAT64, INT, KINDS, WIDE, Kind, promote
from mpctensor.graph.node import Node, make, public
from mpctensor.graph.plan import LARGEST_PUBLIC
from mpctensor.graph.primitives import PRIMITIVES, Attrs, Family, broadcast
from mpctensor.graph.special import Array, peak
from mpctensor.ops import running
from mpctensor.ops.tracing import Backward, record, setting, state
from mpctensor.tensor import RttTensor

_WEAK_KINDS = {bool: BOOL, int: INT, float: FLOAT64}


def mask_size(kind: Kind) -> float:
    """Public values below minus this are masks, which stand for "leave this element out"."""
    return 2.0 ** (kind.limit + 1)


def _carries_mask(op: str, inputs: Sequence[Node], result: Kind) -> bool:
    def is_mask(x: Node) -> bool:
        return x.is_public and x.kind.is_float and x.value.size > 0 and x.value.min() < -mask_size(x.kind)

    if op == "multiply":
        return any(is_mask(x) and x.value.size == 1 for x in inputs)
    if op in ("add", "select", "concat") or PRIMITIVES[op].family is Family.MOVE:
        return any(x.masked or is_mask(x) for x in inputs)
    return op in ("subtract", "cast") and bool(inputs[0].masked) and result.is_float


def _sendable(x: Node, op: str) -> Node:
    if not (x.is_public and x.kind.is_float) or peak(x.value) <= LARGEST_PUBLIC:
        return x
    compared = op in ("less", "equal")
    # What is too large to encode has no finite value on shares.
    value = x.value if compared else np.where(np.abs(x.value) > LARGEST_PUBLIC, np.inf, x.value)
    return validity.finite_part(public(value, x.kind), keep_infinity=compared)


def _unrepeated(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Operands of an element-wise op, less the repeats of a broadcast public one that a secret one implies."""
    if not any(x.is_public and 0 in x.value.strides and x.value.size > 1 for x in nodes):
        return nodes

    def once(value: Array) -> Array:
        return value[(*(slice(None if stride else 1) for stride in value.strides), ...)]

    small = [public(once(x.value), x.kind) if x.is_public else x for x in nodes]
    return tuple(small) if broadcast(*[x.shape for x in small]) == broadcast(*[x.shape for x in nodes]) else nodes


def apply(op: str, *inputs: RttTensor, attrs: Attrs = (), session: Session | None = None) -> RttTensor:
    """Record one primitive. `session` is for one that has no inputs."""
    given = nodes = tuple([x.node for x in inputs])
    session = next((x.session for x in nodes if x.session is not None), None) if nodes else session or current()
    if session is not None and session.is_secure:
        nodes = _unrepeated(nodes) if PRIMITIVES[op].family is Family.ELEMENTWISE else nodes
        nodes = tuple([_sendable(x, op) for x in nodes])
    attrs = tuple(map(int, attrs))
    node = make(op, nodes, attrs)
    if session is not None:
        node.session, node.label = session, state.label or op
        node.mark_invalid(validity.marks_of(op, nodes, attrs))
        if session.is_secure and _carries_mask(op, given, node.kind):
            node.masked = given
        session.backlog += running.NODE_BACKLOG + sum(x.value.nbytes for x in nodes if x.is_public)
    result = RttTensor(node)
    if state.tapes:
        record(result, op, inputs, attrs, None)
    return result


def identity(x: RttTensor) -> RttTensor:
    """The same value as a node of its own."""
    return apply("reshape", x, attrs=x.shape)


def with_gradient(result: RttTensor, inputs: Sequence[RttTensor], backward: Backward, op: str = "custom") -> RttTensor:
    """`result`, whose gradient comes from `backward` and not from the steps that computed it."""
    if not state.tapes:
        return result
    with setting(tapes=()):
        result = identity(result)
    record(result, op, inputs, (), backward)
    return result


def undefined_where(condition: RttTensor, x: RttTensor) -> RttTensor:
    """`x` with the elements where `condition` holds marked as having no finite value."""
    if x.is_public or (condition.is_public and not condition.node.value.any()):
        return x
    x = identity(x)
    x.node.mark_invalid(validity.either(x.node.invalid, condition.node))
    return x


def undefined_marks(x: RttTensor) -> RttTensor | None:
    """Where `x` has no finite value, or None if it has one everywhere."""
    if x.node.invalid is None:
        return None
    return RttTensor(make("broadcast", (x.node.invalid,), x.shape))


def kind(x: RttTensor) -> Kind:
    return x.node.kind


def constant(value: Any, of: Kind) -> RttTensor:
    try:
        return RttTensor(public(np.array(value, of.plain_dtype), of))
    except OverflowError:
        raise RangeError(f"a Python integer does not fit {of}") from None


def lift(value: Any) -> RttTensor:
    """An operand as a tensor. Python scalars are public, and anything else is secret."""
    if isinstance(value, RttTensor):
        return value
    if type(value) in _WEAK_KINDS:
        return constant(value, _WEAK_KINDS[type(value)])
    if isinstance(value, list | tuple) and any(True for _ in running.tensors_in(value)):
        return np.stack(unify(*value))  # type: ignore[return-value]
    return RttTensor(value)


def cast(x: RttTensor, to: Kind) -> RttTensor:
    """As NumPy's `astype`: floats round toward zero."""
    if kind(x) is to:
        return x
    if to is BOOL:
        return x != 0
    if to is INT and kind(x).is_float:
        x = np.trunc(x)  # type: ignore[assignment]
    return apply("cast", x, attrs=(KINDS.index(to),))


def cast_inverse(x: RttTensor, to: Kind) -> RttTensor:
    """`cast` for a float that is the inverse of something, and so may be tiny without being negligible."""
    return apply("cast", x, attrs=(KINDS.index(to), to.inverse_bits)) if kind(x) is WIDE else cast(x, to)


def unify(*values: Any, least: Kind = BOOL, floating: bool = False) -> list[RttTensor]:
    """Operands in one dtype, by NumPy's rules: a Python scalar takes the precision of the arrays beside it."""
    operands = [value if type(value) in _WEAK_KINDS else lift(value) for value in values]
    common = promote(BOOL, *[kind(x) for x in operands if isinstance(x, RttTensor)])
    if not common.is_float:
        scalars = [_WEAK_KINDS[type(x)] for x in operands if not isinstance(x, RttTensor)]
        common = FLOAT64 if floating else promote(common, least, *scalars)
    return [cast(x, common) if isinstance(x, RttTensor) else constant(x, common) for x in operands]


def numbers(*values: Any) -> list[RttTensor]:
    return unify(*values, least=INT)


def floats(*values: Any) -> list[RttTensor]:
    return unify(*values, floating=True)


def known(value: Any, what: str) -> Any:
    """An argument that shapes the program, and so must be public."""
    if not isinstance(value, RttTensor):
        return value
    if not value.is_public:
        raise TypeError(f"{what} must be public, since the parties see it")
    return value.node.value
