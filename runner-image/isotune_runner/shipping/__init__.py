"""Turns a run's results into files that work without isotune. It needs no device."""
