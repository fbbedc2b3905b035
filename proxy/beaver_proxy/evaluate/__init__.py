"""Measuring without an upstream: `recall` for `beaver eval`, and `replay` for `beaver replay`."""
