import pytest

from lazytensor.runtime import places
from lazytensor.tensor import core


@pytest.fixture(autouse=True)
def hot(settings, monkeypatch):
    """Every place is hot from its first pass."""
    if not core.IS_COMPILED:
        pytest.skip("only the compiled modules fuse statements")
    settings.platform = "auto"
    monkeypatch.setattr(places, "RECORDED_PASSES", 0)


@pytest.fixture
def compiling(monkeypatch):
    """Every form that can have a kernel has it from its second run. Gives their libraries."""
    from lazytensor.platforms.native.building import Build

    from lazytensor.statements import forms, kernels

    built = []
    with monkeypatch.context() as patch:
        patch.setattr(kernels, "FIRST_REVIEW", 0)
        patch.setattr(kernels, "FIRST_START", 0)
        patch.setattr(Build, "ready", lambda build: not built.append(build.library()))
        forms.forget()
        yield built
    forms.forget()
