"""The use cases: catch up, decide, commit, and decide again after a lost race."""
