"""What `isotune validate --build` checks of a kernel, beyond that it compiles."""
