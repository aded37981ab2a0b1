"""Data frames in and out, and answers laid out for people. Each module loads when it is first needed."""
