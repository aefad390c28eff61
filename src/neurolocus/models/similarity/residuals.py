"""Inner products of searchlight means, and of what each member has beyond the mean."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def split_products(
    x: np.ndarray, y: np.ndarray, starts: np.ndarray, members: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """mean(x) . mean(y) per searchlight, and (x - mean(x)) . (y - mean(y)) per member.

    ``order`` visits neighbours in turn, so that their rows are still in the cache.
    """
    volumes = x.shape[1]
    coarse, fine = np.empty(len(order)), np.empty(len(members), np.float32)
    mean_x, mean_y = np.empty(volumes, np.float32), np.empty(volumes, np.float32)
    for light in order:
        first, last = starts[light], starts[light + 1]
        mean_x[:], mean_y[:] = 0, 0
        for entry in range(first, last):
            row_x, row_y = x[members[entry]], y[members[entry]]
            for t in range(volumes):
                mean_x[t] += row_x[t]
                mean_y[t] += row_y[t]
        share, total = np.float32(1 / (last - first)), np.float32(0)
        for t in range(volumes):
            mean_x[t] *= share
            mean_y[t] *= share
            total += mean_x[t] * mean_y[t]
        coarse[light] = total
        for entry in range(first, last):
            row_x, row_y, total = x[members[entry]], y[members[entry]], np.float32(0)
            for t in range(volumes):
                total += (row_x[t] - mean_x[t]) * (row_y[t] - mean_y[t])
            fine[entry] = total
    return coarse, fine
