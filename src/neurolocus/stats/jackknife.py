"""Standard errors from leaving out one block of families at a time."""

import numpy as np
from scipy.special import stdtrit


def jackknife_variance(estimates: np.ndarray) -> np.ndarray:
    """The variance of a statistic, from its (block, ...) values with each block left out."""
    return (len(estimates) - 1) * estimates.var(axis=0)


def margin(variance: np.ndarray | float, df: float) -> np.ndarray:
    """Half the width of a 95% interval."""
    return stdtrit(df, 0.975) * np.sqrt(variance)
