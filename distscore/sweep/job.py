"""The keys that every `sweep` job has."""

from typing import Literal, TypeAlias, TypeVar

from pydantic import NonNegativeInt

from distscore.spec import ComputedJob

_Value = TypeVar("_Value")
Swept: TypeAlias = _Value | list[_Value]  # a key that becomes a dimension when it is a list, as in `Swept[int]`


class SweepJob(ComputedJob):
    kind: Literal["sweep"]
    experiment: str
    seed: NonNegativeInt = 0
