"""Plans the means of a baseline period: one for each part of the year, lead and place."""

import numpy as np

from distscore.core.errors import InputError
from distscore.verification.gridded.placing import varies_along
from distscore.verification.gridded.space import Selection
from distscore.verification.gridded.stages import Climate
from distscore.verification.gridded.variable import Variable
from distscore.verification.periods import cycle_places
from distscore.verification.scoring import Scoring
from distscore.verification.spec import Anomalies
from distscore.verification.totals import Numbering


def climate_of(variable: Variable, anomalies: Anomalies) -> Climate:
    """The baseline keeps the job's selection, except for that of times."""
    space = variable.space
    if not (times := space.series_dims):
        raise InputError(f"Anomalies need a dimension of times, and {space.described.title} has none.")
    others = [one for one in variable.filters if not varies_along(space, space.passing([one])[0], times)]
    selection = space.selected([*others, *anomalies.filters])
    cells = climate_cells(variable, anomalies, selection)._replace(masks=tuple(selection.masks))
    scoring = Scoring({}, transform=variable.job.transform)
    return Climate(variable.title("baseline"), variable.cases(selection), scoring, variable.gaps, cells)


def climate_cells(variable: Variable, anomalies: Anomalies, selection: Selection) -> Numbering:
    """They are numbered alike in every selection, and whatever the order of the axes."""
    space, whole = variable.space, selection.whole
    cycle = cycle_places(whole.series, anomalies.cycle)
    places, shape, scored = [cycle], [int(cycle.max()) + 1], space.selected(variable.filters).positions
    for axis, (dim, size) in enumerate(zip(space.dims, space.shape, strict=True)):
        if dim not in space.series_dims:
            kept, own = scored.get(axis, np.arange(size)), np.full(size, -1)
            own[kept] = np.arange(len(kept))
            places.append(whole.spread(own, [dim]))
            shape.append(len(kept))
    return Numbering(tuple(map(selection.cut, places)), tuple(shape))
