"""Products, factorisations and Fourier transforms."""
