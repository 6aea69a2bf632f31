"""Starts, continues, reads, exports and imports runs, on this machine or in a cluster."""
