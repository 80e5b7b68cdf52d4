"""Aligns the arrays that users pass: by label if they have labels, and otherwise by position."""

import numpy as np

from distscore.core.arrays import is_labelled, is_pandas
from distscore.verification.arguments import USUAL_MEMBER_DIM, Arguments, GivenArguments
from distscore.verification.unlabelled_arguments import align_unlabelled


def align_arguments(given: GivenArguments) -> Arguments:
    """A pandas table of cases and members is matched with a pandas observation by its index."""
    is_table = is_pandas(given.forecast) and np.ndim(given.forecast) == 2 and is_pandas(given.observed)
    is_plain_table = is_table and given.vector_dims == () and given.member_dim == USUAL_MEMBER_DIM
    if not (is_plain_table or any(map(is_labelled, given.arrays.values()))):
        return align_unlabelled(given)
    # Imported here, so that scoring NumPy arrays does not load xarray.
    from distscore.verification.labelled_arguments import align_labelled

    return align_labelled(given)
