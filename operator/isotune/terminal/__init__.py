"""What the command and the Python API print while a run goes on."""
