"""Conflict risk: a hidden Markov model of whether other servers are using a client.

`beliefs` filters and predicts on the request path. `fitting`, which is slow, refits the
parameters off it, when `refit` says that they are due.
"""

from cohortd_server.selection.signals.conflict.beliefs import Conflict, observe, risk
from cohortd_server.selection.state.conflict_model import ConflictModel

__all__ = ["Conflict", "ConflictModel", "observe", "risk"]
