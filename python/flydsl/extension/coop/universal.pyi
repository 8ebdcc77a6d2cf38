from flydsl.extension.coop import *  # noqa: F403
