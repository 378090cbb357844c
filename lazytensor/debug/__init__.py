"""Explanations and pictures of tensors and their plans."""

__all__: list[str] = []
