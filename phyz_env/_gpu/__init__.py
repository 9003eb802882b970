"""The device runtime: adapters, memory, kernels and submission, on top of wgpu."""
