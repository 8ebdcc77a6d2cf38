"""Older homes of names that now live in `flydsl.expr`."""
