"""`isotune doctor`: whether this machine measures right."""
