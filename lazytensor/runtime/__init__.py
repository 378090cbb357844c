"""What every layer shares: platforms, buffers, settings, errors, counters."""
