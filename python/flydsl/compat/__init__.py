"""Names that exist only because programs written for upstream FlyDSL use them. Each forwards to the real thing."""
