"""One file a strategy. `base` says what a strategy is, and `registry` finds them by name."""
