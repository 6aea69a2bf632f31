"""The host's cores as a device, and their guard."""
