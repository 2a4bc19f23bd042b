"""The compiler, cache and thread pool for kernels: compiled functions on numpy arrays."""
