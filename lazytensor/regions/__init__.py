"""Which part of its inputs a part of a node needs."""
