"""Giving an op its public name and its `name` argument."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from mpctensor.ops.tracing import run_op

Op = Callable[..., Any]
OPS: dict[str, Op] = {}


def op(function: Op, public_name: str = "", doc: str = "") -> Op:
    """Add a trailing `name=None`, unless the function lists it elsewhere. It labels the op in profiles and errors."""
    public_name, signature = public_name or function.__name__, inspect.signature(function)
    parameters = list(signature.parameters.values())
    listed = "name" in signature.parameters
    position = list(signature.parameters).index("name") if listed else len(parameters)
    variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)

    @wraps(function)
    def call(*args: Any, name: str | None = None, **options: Any) -> Any:
        if len(args) > position and not variadic:
            name, args = args[position], args if listed else args[:position] + args[position + 1 :]
        if name is not None and not isinstance(name, str):
            raise TypeError(f"{public_name} takes {position} arguments before `name`, which must be a string")
        return run_op(name or public_name, function, *args, **options)

    if not listed:
        parameters.append(inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None))
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__name__ = call.__qualname__ = public_name
    call.__doc__ = doc or function.__doc__
    OPS[public_name] = call
    return call
