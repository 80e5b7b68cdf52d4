"""Categories as numbers, so that a kernel that only asks whether two values are equal can take text."""

import re
from hashlib import blake2b

import numpy as np

_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,14}")


def category_code(label: object) -> float:
    """A number that depends on the label alone, so that all sample sets agree. The text 7 is 7, and 07 is not."""
    if isinstance(label, str) and _WHOLE_NUMBER.fullmatch(label):
        return float(label)
    if isinstance(label, str | bytes):
        text = label.encode() if isinstance(label, str) else label
        return float(int.from_bytes(blake2b(text, digest_size=8).digest()) >> 11)
    return float(label) if isinstance(label, int | float | np.number | np.bool_) else np.nan
