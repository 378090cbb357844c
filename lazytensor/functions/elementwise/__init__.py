"""Functions of one element from each operand."""
