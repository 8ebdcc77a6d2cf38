"""MLIR's dialects. This package is ours, not an alias, so that `fly` and `fly_rocdl` can stand beside the others."""
