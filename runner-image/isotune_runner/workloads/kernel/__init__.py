"""A user's CUDA, OpenCL or C kernel. Importing and loading run none of the user's code."""
