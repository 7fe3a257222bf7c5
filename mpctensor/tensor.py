"""`RttTensor`: NumPy's array interface over a node of the lazy graph."""

import weakref
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn

import numpy as np

from mpctensor.graph.node import Node
from mpctensor.graph.primitives import Shape
from mpctensor.graph.special import Array

Transform = Callable[["RttTensor"], "RttTensor"]


class Ops:
    """What the methods call. The ops are written in terms of tensors, so `ops/methods.py` fills this in."""

    call: Callable[..., Any]
    call_into: Callable[..., "RttTensor"]
    call_ufunc: Callable[..., Any]
    get: Callable[..., "RttTensor"]
    replaced: Callable[..., "RttTensor"]
    secret_node: Callable[[Any, Any], Node]
    reveal: Callable[..., list[Array]]


ops = Ops()


def _operator(function: np.ufunc, reflected: bool = False) -> Callable[..., "RttTensor"]:
    def method(self: "RttTensor", *other: Any) -> "RttTensor":
        operands = (*other, self) if reflected else (self, *other)
        return ops.call(function, *operands)

    return method


def _in_place(function: np.ufunc) -> Callable[["RttTensor", Any], "RttTensor"]:
    return lambda self, other: ops.call_into(self, function, self, other)


def _method(function: Any) -> Callable[..., Any]:
    def method(self: "RttTensor", *args: Any, **options: Any) -> Any:
        return ops.call(function, self, *args, **options)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


def _refusal(use: str, instead: str) -> Callable[..., NoReturn]:
    def method(self: "RttTensor", *args: Any, **options: Any) -> NoReturn:
        raise TypeError(f"{use} would reveal a secret tensor; {instead}")

    return method


class RttTensor:
    """An array that is secret-shared across the three parties.

    `RttTensor(value)` copies any array-like. Ops on it are recorded, and run at `reveal` or `mt.evaluate`.
    """

    __slots__ = ("__weakref__", "_node", "_view")
    __array_priority__ = __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Any, dtype: Any = None) -> None:
        self._view: tuple[weakref.ref[RttTensor], Node | None, Transform, Callable[..., RttTensor]] | None = None
        self._node: Node | None = None
        self._point_at(value if isinstance(value, Node) else ops.secret_node(value, dtype))

    def _point_at(self, node: Node | None) -> None:
        for counted, change in ((node, 1), (self._node, -1)):
            if counted is not None:
                counted.count_tensor(change)
        self._node = node

    def __del__(self) -> None:
        self._point_at(None)

    @property
    def node(self) -> Node:
        if self._view is not None and (base := self._view[0]()) is not None and base.node is not self._view[1]:
            self._view = (self._view[0], base.node, *self._view[2:])
            self._point_at(self._view[2](base).node)
        assert self._node is not None
        return self._node

    def view(self, forward: Transform, backward: Callable[["RttTensor", "RttTensor"], "RttTensor"]) -> "RttTensor":
        """`forward(self)`, tied to this tensor as NumPy ties a view: assigning to one changes the other."""
        result = RttTensor(forward(self).node)
        result._view = (weakref.ref(self), self.node, forward, backward)
        return result

    def assign(self, value: "RttTensor") -> None:
        """Replace the contents with a tensor of the same shape and dtype."""
        self._point_at(value.node)
        if self._view is not None and (base := self._view[0]()) is not None:
            base.assign(self._view[3](base, value))

    def reveal(self) -> Array:
        """Compute the value and rebuild it at this client."""
        return ops.reveal(self)[0]

    asarray = reveal

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.kind.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_public(self) -> bool:
        return self.node.is_public

    @property
    def T(self) -> "RttTensor":
        return self.transpose()

    @property
    def mT(self) -> "RttTensor":
        return self.swapaxes(-1, -2)

    def set_shape(self, shape: Any) -> None:
        """Assert the shape. `None` stands for any length."""
        expected = tuple(shape)
        if len(expected) != self.ndim or any(n not in (None, m) for n, m in zip(expected, self.shape, strict=True)):
            raise ValueError(f"the tensor has shape {self.shape}, not {expected}")

    def __repr__(self) -> str:
        return f"RttTensor(shape={self.shape}, dtype={self.dtype}{', public' * self.is_public})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator["RttTensor"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> "RttTensor":
        return ops.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.assign(ops.replaced(self, key, value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return ops.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return ops.call(function, *args, **options)

    __bool__ = _refusal("bool(x)", "use np.where to choose, np.all or np.any to combine, or x.reveal()")
    __float__ = __int__ = __complex__ = __index__ = _refusal("converting to a number", "use x.reveal()")
    __array__ = tolist = item = _refusal(
        "converting to NumPy or a list",
        "use x.reveal(), join with np.stack or np.column_stack, or make the other array an mt.RttTensor",
    )
    __contains__ = _refusal("`in`", "use np.isin")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensor lives at the parties and cannot be pickled; use mt.store or x.reveal()")

    def copy(self) -> "RttTensor":
        return RttTensor(self.node)

    __copy__ = __pos__ = copy

    def __deepcopy__(self, memo: object) -> "RttTensor":
        return self.copy()

    __add__, __radd__, __iadd__ = _operator(np.add), _operator(np.add, True), _in_place(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract), _operator(np.subtract, True), _in_place(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply), _operator(np.multiply, True), _in_place(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide), _operator(np.divide, True), _in_place(np.divide)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __ifloordiv__ = _in_place(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder), _operator(np.remainder, True), _in_place(np.remainder)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, True)
    __pow__, __rpow__, __ipow__ = _operator(np.power), _operator(np.power, True), _in_place(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operator(np.matmul), _operator(np.matmul, True), _in_place(np.matmul)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True), _in_place(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True), _in_place(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True), _in_place(np.bitwise_xor)
    __lshift__, __rshift__ = _operator(np.left_shift), _operator(np.right_shift)
    __neg__, __abs__, __invert__ = _operator(np.negative), _operator(np.absolute), _operator(np.invert)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]

    all, any, sum, prod, mean = map(_method, (np.all, np.any, np.sum, np.prod, np.mean))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    var, std, cumsum, cumprod, dot = map(_method, (np.var, np.std, np.cumsum, np.cumprod, np.dot))
    clip, round, take, repeat, astype = map(_method, (np.clip, np.round, np.take, np.repeat, np.astype))
    argsort, searchsorted, diagonal, trace = map(_method, (np.argsort, np.searchsorted, np.diagonal, np.trace))
    squeeze, swapaxes, ravel = map(_method, (np.squeeze, np.swapaxes, np.ravel))
    __round__ = round

    def flatten(self) -> "RttTensor":
        return RttTensor(self.ravel().node)

    def reshape(self, *shape: Any, order: str = "C") -> "RttTensor":
        return ops.call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> "RttTensor":
        return ops.call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def sort(self, axis: int = -1, **options: Any) -> None:
        """Sort in place."""
        self.assign(ops.call(np.sort, self, axis, **options))

    def fill(self, value: Any) -> None:
        self[...] = value
