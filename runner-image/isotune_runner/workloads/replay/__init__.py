"""Recorded timings in place of a device."""
