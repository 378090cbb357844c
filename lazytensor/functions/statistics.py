"""statistics"""

__all__: list[str] = []
