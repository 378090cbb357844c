"""Making arrays, converting them, and asking about them."""
