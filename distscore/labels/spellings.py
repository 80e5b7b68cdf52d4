"""Tells when names or labels that people typed differ only in their spelling."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from distscore.core.errors import listed

log = logging.getLogger(__name__)


def folded(name: str) -> str:
    """A column's name without the differences of case, padding and spelling that do not make it another.

    A hyphen within brackets stays, since in a pattern it makes a range.
    """
    return re.sub(r"[\s_-]+(?![^\[]*\])", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def alike(labels: Iterable[object]) -> list[str]:
    """The texts that differ from another only in case, spacing or a closing point, in quotes."""
    spellings = {label: folded(label).rstrip(".") for label in labels if isinstance(label, str)}
    counts = Counter(spellings.values())
    return [repr(str(label)) for label, spelling in spellings.items() if counts[spelling] > 1]


def warn_if_alike(column: str, labels: Iterable[object]) -> None:
    """It is no error, since they may be meant: genotypes such as Aa and AA are."""
    if found := alike(labels):
        log.warning("In %r, %s differ only in spelling, and are kept apart.", column, listed(found, 6))
