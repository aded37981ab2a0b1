"""The `adaptive` strategy. `strategy` reads top to bottom as one round; the other modules are its steps."""

from cohortd_server.selection.strategies.adaptive.strategy import Adaptive

__all__ = ["Adaptive"]
