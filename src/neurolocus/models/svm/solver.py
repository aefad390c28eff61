"""Run ADMM on every problem, then the exact method on those it leaves open."""

import numpy as np
from numpy.typing import NDArray

from neurolocus.errors import ConvergenceError
from neurolocus.models.svm.active_set import finish
from neurolocus.models.svm.admm import iterate
from neurolocus.models.svm.problems import Problems
from neurolocus.models.svm.product import pack
from neurolocus.models.svm.ridge import ridge

_BLOCK = 1024
T = dict(rho=None, params=np.array([1.7, 1.0, 0.1, 0.0, 3.0]), steps=100)


def decide(train: NDArray, test: NDArray, problems: Problems) -> NDArray[np.float64]:
    """Decision values, (n_problems, n_test), with the signs of libsvm's."""
    train, test = np.array(train, np.float64, order="C"), np.array(test, np.float64, order="C")
    centre = train.mean(axis=0)
    train -= centre
    test -= centre
    decisions = np.repeat(problems.only_class[:, None], len(test), axis=1)
    if not len(problems.two_class):
        return decisions
    maps = ridge(train, test, problems.typical_cost, T["rho"])
    hat = [pack(np.ascontiguousarray(m)) for m in maps.hat]
    second = hat[1] if len(hat) == 2 else hat[0][:0]
    predict = pack(maps.predict)
    wanted = np.empty((0, 0), bool) if problems.wanted is None else problems.wanted
    T["used"] = np.zeros((problems.n_problems, 2))
    T["open"] = 0
    for start in range(0, len(problems.two_class), _BLOCK):
        rows = problems.two_class[start : start + _BLOCK]
        shares = np.empty((len(rows), len(train)), np.float32)
        settled = iterate(
            rows,
            problems.pattern,
            problems.scales,
            wanted,
            maps.rho,
            hat[0],
            second,
            predict,
            T["steps"],
            decisions,
            shares,
            T["params"],
            T["used"],
        )
        if settled.all():
            continue
        rows = rows[~settled]
        T["open"] += len(rows)
        costs = problems.costs(rows)
        duals = shares[~settled] * costs
        intercepts, converged = finish(train, costs, duals, 200 * len(train) + 1000)
        if not converged.all():
            raise ConvergenceError(f"{np.sum(~converged)} SVMs did not converge.")
        decisions[rows] = duals @ train @ test.T + intercepts[:, None]
    return decisions
