"""Settings, and helpers that programs import by name."""
