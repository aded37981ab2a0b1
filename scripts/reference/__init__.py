"""Writes the generated parts of docs/reference. A page names what it shows in a comment, which cog runs."""
