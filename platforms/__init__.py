"""One folder a platform. The selector imports each by name, on first use."""
