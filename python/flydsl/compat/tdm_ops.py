"""`flydsl.expr.tdm_ops`, the older place of `flydsl.expr.rocdl.tdm_ops`."""

from flydsl.expr.rocdl.tdm_ops import *  # noqa: F403
