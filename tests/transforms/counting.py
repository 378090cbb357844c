"""Counts how often Python runs a jitted function, without giving it an effect."""

import sys

import lazytensor as lt


def counted(function, **options):
    """A jitted function, and a list that grows each time Python runs its body."""
    fast, runs = lt.jit(function, **options), []

    def hear(frame, event, argument):
        if frame.f_code is function.__code__:
            runs.append(1)

    def call(*args, **kwargs):
        previous = sys.gettrace()
        sys.settrace(hear)
        try:
            return fast(*args, **kwargs)
        finally:
            sys.settrace(previous)

    return call, runs
