"""Going down the stored tree along some paths, a level of batches at a time."""

import numpy as np

from ctmap import _native
from ctmap.ids import ID, Ids
from ctmap.tree.batch import Fetch


def step_down(nodes: Ids, keys: Ids, depth: int, fetch: Fetch) -> Ids:
    """The batch that each key enters after its node's, or NO_ID. Equal nodes are neighbours."""
    return np.frombuffer(_native.step_down(nodes.tobytes(), keys.tobytes(), depth, fetch), ID)
