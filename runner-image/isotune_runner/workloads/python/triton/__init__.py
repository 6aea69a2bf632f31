"""A Triton kernel within a Python function: the worker forces its launch, and builders compile."""
