"""The one order in which states merge: a tree over the units' numbers. It makes every scheduler give the same bits."""

from distscore.engine.plan import PartialResult, Stage

FAN_IN = 16


def branches(count: int) -> list[range]:
    """The nodes of one level that each node of the next level merges, from left to right."""
    return [range(start, min(start + FAN_IN, count)) for start in range(0, count, FAN_IN)]


class Fold:
    """Merges a stage's states as they arrive, in any order, holding only those that must wait for a neighbour."""

    def __init__(self, stage: Stage, units: int | None = None) -> None:
        """`units` is how many will be added, if not all of the stage's."""
        self._merge = stage.merge
        self._levels = [branches(units or stage.units)]
        while len(self._levels[-1]) > 1:
            self._levels.append(branches(len(self._levels[-1])))
        # Both are keyed by level and node. Level 0 is the units.
        self._waiting: dict[tuple[int, int], PartialResult] = {}  # for a neighbour on their left
        self._started: dict[tuple[int, int], tuple[int, PartialResult]] = {}  # the next child, and the merge so far

    def add(self, node: int, state: PartialResult, level: int = 0) -> None:
        """Take the state of a unit, and make every merge that this allows."""
        self._waiting[level, node] = state
        if level == len(self._levels):
            return
        parent = node // FAN_IN
        branch = self._levels[level][parent]
        following, merged = self._started.pop((level, parent), (branch.start, {}))
        while following in branch and (level, following) in self._waiting:
            arrived = self._waiting.pop((level, following))
            merged = arrived if following == branch.start else self._merge(merged, arrived)
            following += 1
        if following in branch:
            self._started[level, parent] = following, merged
        else:
            self.add(parent, merged, level + 1)

    @property
    def merged(self) -> PartialResult:
        """The state of all the units, once each has been added."""
        return self._waiting[len(self._levels), 0]
