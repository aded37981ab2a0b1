"""Messages and stubs generated from `proto/` by `make stubs`."""
