"""The `rtt_*` names: TensorFlow's and Rosetta's signatures over the same ops that NumPy's functions use."""
