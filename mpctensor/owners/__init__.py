"""Data and programs of several owners: stored tensors, tables, joint jobs and served models."""
