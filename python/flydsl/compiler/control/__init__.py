"""Python's control flow on run-time values.

`source` finds a function's text, `jumps` and `rewrite` turn its statements into calls to `flow`, and `flow`, `branches`
and `loops` trace them, with `variables` keeping track of what each path changed.
"""
