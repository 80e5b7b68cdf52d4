"""Times distscore beside its peers: python -m benchmarks [PATTERN]...

Each module here that has a `RACES` table takes part. A pattern, such as 'pairwise-*', picks races by name.
"""

import importlib
import pkgutil
import sys
from fnmatch import fnmatch

import numpy as np

import benchmarks

modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
for module in modules:
    for name, set_up in getattr(importlib.import_module(f"benchmarks.{module}"), "RACES", {}).items():
        if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            print(f"{name}: {set_up(np.random.default_rng(0)).run()}", flush=True)
