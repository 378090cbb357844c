"""Exchange with other array libraries."""
