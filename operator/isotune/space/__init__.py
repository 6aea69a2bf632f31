"""The configurations that a space or a recording holds."""
