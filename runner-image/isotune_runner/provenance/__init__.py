"""Finds what makes a run's numbers besides its definition: tools, libraries and other files."""
