"""Builders of PyMC models."""

import lazy_loader

from bayeshd.core.scratch import ensure_pytensor_folder

ensure_pytensor_folder()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
