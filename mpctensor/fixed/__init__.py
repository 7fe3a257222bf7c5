"""Fixed-point numbers on shares: public scales and bounds, range checks, and the elementary functions."""
