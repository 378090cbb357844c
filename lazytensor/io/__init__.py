"""Files: lazy loading and streamed saving."""

__all__: list[str] = []
