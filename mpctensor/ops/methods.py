"""Gives `RttTensor` the ops behind its methods."""

from functools import partial

from mpctensor.ops import conversion, indexing, numpy_api, running
from mpctensor.ops.tracing import run_op
from mpctensor.tensor import ops

ops.call = numpy_api.call
ops.call_into = numpy_api.call_into
ops.call_ufunc = numpy_api.call_ufunc
ops.get = partial(run_op, "index", indexing.get)
ops.replaced = partial(run_op, "assign", indexing.replaced)
ops.secret_node = conversion.secret_node
ops.reveal = running.reveal
