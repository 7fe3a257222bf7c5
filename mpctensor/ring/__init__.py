"""Kernels with no network: ring arithmetic, matrix products, bit slicing and the PRG."""
