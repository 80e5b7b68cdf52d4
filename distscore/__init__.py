"""Kernel scores, Gram sums and MMD, blockwise on Dask."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. Each is imported at its first use, so that commands start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
