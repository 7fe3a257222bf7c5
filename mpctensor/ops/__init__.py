"""Ops on tensors, composed from the graph's primitives.

Most modules hold functions with NumPy's meaning. `numpy_api` and the `rtt` package give them their public names.
"""
