"""Code that runs beside a user's Triton kernel: in a runner, an export or a recorded program."""
