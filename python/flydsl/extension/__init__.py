"""Libraries that are written in the language. `fx.coop` and `fx.random` are the same modules."""
