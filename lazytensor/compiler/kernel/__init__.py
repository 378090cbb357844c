"""A fused group of nodes to the loop form."""
