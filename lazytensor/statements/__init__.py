"""Fuses the elementwise ops of a hot statement, straight on NumPy's arrays and with its loops."""
