"""The loop form to C, OpenCL C or CUDA C."""
