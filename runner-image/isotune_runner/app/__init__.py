"""The runner's program: its loop, and its other subcommands."""
