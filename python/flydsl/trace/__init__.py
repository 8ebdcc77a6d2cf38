"""The machinery under the language: what is being traced, and how operations are written into it."""
