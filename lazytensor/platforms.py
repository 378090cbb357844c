"""Makes a checkout's top-level `platforms/` folder importable as `lazytensor.platforms`."""

import os

__path__ = [os.path.join(os.path.dirname(os.path.dirname(__file__)), "platforms")]
