"""Sessions: running graphs on three parties, or in plaintext."""
