"""Graph to kernels: index algebra, fusion, memory planning, rendering."""
