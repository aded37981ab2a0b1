"""Commands that call a running service through the SDK."""
