"""Kernel scores, Gram sums and MMD, blockwise on Dask."""

import hashlib
from pathlib import Path

import lazy_loader


def _digest_of_sources(package: Path) -> str:
    """The same wherever the package lies, whatever its line endings, and whatever an editor leaves beside it."""
    digest = hashlib.sha256()
    for parts in sorted(path.relative_to(package).with_suffix("").parts for path in package.rglob("*.py")):
        if all(map(str.isidentifier, parts)):
            source = package.joinpath(*parts).with_suffix(".py").read_bytes().replace(b"\r\n", b"\n")
            digest.update("/".join(parts).encode() + b"\0" + source + b"\0")
    return digest.hexdigest()[:32]


__version__ = "0.2.0"
# Fixes land between releases, so this, and not the version, says which code made a result or a checkpoint. It is taken
# at import, or a process that outlives an upgrade would sign the old code's work with the new code's digest.
__source_digest__ = _digest_of_sources(Path(__file__).parent)

# The public names are in __init__.pyi. Each is imported at its first use, so that commands start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
