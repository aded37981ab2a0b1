"""Every rule of a round, as functions without I/O.

Each takes a `Population` and a request, and returns an answer and `Changes`. None alters the population:
the service commits the changes to Redis first, and the simulator applies them at once.
"""
