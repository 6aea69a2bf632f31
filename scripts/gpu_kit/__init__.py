"""The GPU kit: one archive that checks isotune, and a GPU, on a host with no network."""
