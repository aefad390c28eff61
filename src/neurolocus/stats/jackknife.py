"""Standard errors from leaving out one block of families at a time."""

import numpy as np
from scipy.special import stdtrit


def jackknife_variance(estimates: np.ndarray, centre: float | None = None) -> np.ndarray:
    """The variance of a statistic, from its (block, ...) values with each block left out.

    Around a ``centre``, the value from all blocks, it also counts what fewer subjects cost.
    """
    deviations = estimates - (estimates.mean(axis=0) if centre is None else centre)
    return (len(estimates) - 1) * np.mean(deviations**2, axis=0)


def margin(variance: np.ndarray | float, df: float) -> np.ndarray:
    """Half the width of a 95% interval."""
    return stdtrit(df, 0.975) * np.sqrt(variance)
