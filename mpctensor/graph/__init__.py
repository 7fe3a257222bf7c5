"""The program: dtypes, primitives with their shape rules and NumPy meaning, and the lazy graph."""
