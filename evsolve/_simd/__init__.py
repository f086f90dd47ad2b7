"""Vector arithmetic and small dense algebra for numba kernels. Knows nothing of regression."""
