"""Batches a Box without writing its bounds out for every world."""

import copy
from typing import Any

import numpy as np
from gymnasium.spaces import Box


def batched_box(single: Any, count: int) -> Box:
    """Equal to `batch_space(single, count)`, whose four arrays would take 230 MB for 65,536 Humanoids."""
    box: Box = copy.deepcopy(single)
    box._shape = (count, *single.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(box, name, np.broadcast_to(getattr(single, name), box._shape))
    return box
