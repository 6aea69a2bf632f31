"""A device that computes with NumPy, and whose timer reads a millisecond for each step."""
