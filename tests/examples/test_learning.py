"""The examples that take derivatives."""

import numpy as np

import lazytensor as lt
from examples import digits, wave_speed


def test_the_wave_speeds_are_recovered():
    found = wave_speed.recover(wave_speed.readings(lt.array(wave_speed.TRUE_SPEEDS)))
    np.testing.assert_allclose(found.x, wave_speed.TRUE_SPEEDS, atol=1e-4)


def test_the_digits_are_learnt():
    assert digits.train() >= 0.95
