"""Kernels that both implementations accept.

Each module's `prepare()` gives a launcher, its arguments, its output, and a function that computes that with torch.
"""
