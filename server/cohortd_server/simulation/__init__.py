"""Simulated worlds and reports, driving `selection` directly or a live service."""
