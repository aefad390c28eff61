"""Laying out one task or several alike. A lone task goes unnamed."""

import numpy as np
import pandas as pd

from neurolocus.methods.subgroups.result import SubgroupsResult


def titled(result: SubgroupsResult, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each task's rows, under the title of its panel."""
    several, rows = len(result.tasks) > 1, dict(list(table.groupby("task")))
    return {task * several: rows[task] for task in result.tasks if task in rows}


def by_task(result: SubgroupsResult, array: np.ndarray) -> np.ndarray:
    return array if len(result.tasks) > 1 else array[None]


def shown(result: SubgroupsResult, table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna(axis=1, how="all")
    return table if len(result.tasks) > 1 else table.drop(columns="task")


def file_name(result: SubgroupsResult, name: str, task: str) -> str:
    """Numbered, since a task's own name could be anything."""
    return f"{name}_task{result.tasks.index(task) + 1}" if len(result.tasks) > 1 else name


def lead_in(result: SubgroupsResult, task: str) -> str:
    return f"Task {task}. " if len(result.tasks) > 1 else ""
