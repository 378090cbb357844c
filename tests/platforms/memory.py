"""Host memory that passes for a CUDA device's."""

from types import SimpleNamespace

import numpy as np


class Pointed(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


class OwnMemory:
    name, ordinal, memory = "cuda", 0, "stand-in"

    def empty(self, shape, dtype):
        return np.empty(shape, dtype).view(Pointed)

    def upload(self, array):
        return array.copy().view(Pointed)

    def download(self, *arguments):
        return np.array(super().download(*arguments))
