"""One p-value from several."""

import numpy as np

from specsense_blocks.arrays import Floats


def fuse(log_p: Floats) -> Floats:
    """Simes's rule over the first axis.

    It is exact for independent detectors and for identical ones, and errs slightly on the safe side for
    the positively correlated ones in between.
    """
    count = len(log_p)
    penalty = np.log(count / np.arange(1, count + 1)).reshape(-1, *[1] * (log_p.ndim - 1))
    fused: Floats = (np.sort(log_p, axis=0) + penalty).min(axis=0)
    return fused
