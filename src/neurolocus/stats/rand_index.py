"""How far two ways of grouping the same people agree."""

import numpy as np


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """1 for the same groups and about 0 for unrelated ones. Labels are small whole numbers."""

    def pairs(labels: np.ndarray) -> float:
        sizes = np.bincount(labels)
        return float(sizes @ (sizes - 1)) / 2

    a, b, both = pairs(first), pairs(second), pairs(first * (second.max() + 1) + second)
    if a == b == both:
        return 1.0
    chance = a * b / (len(first) * (len(first) - 1) / 2)
    return (both - chance) / ((a + b) / 2 - chance)
