"""Adapters for Flower and NVFlare. Only the module that is named for a framework imports it."""
