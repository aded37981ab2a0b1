"""Soft actor-critic in torch. Nothing on the request path imports this package."""
