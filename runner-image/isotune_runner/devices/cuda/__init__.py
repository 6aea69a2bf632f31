"""NVIDIA GPUs through the driver API, and their guard."""
