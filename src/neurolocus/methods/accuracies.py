"""Accuracies as they are written in a sentence."""

import pandas as pd


def describe_accuracy(row: pd.Series) -> str:
    """From ``accuracy``, ``low``, ``high``, ``chance`` and, where there was a test, ``p``."""
    test = "" if pd.isna(row["p"]) else f"; p = {row['p']:.3g}"
    return (
        f"{row['accuracy']:.1%} (95% interval {row['low']:.1%} to {row['high']:.1%}; "
        f"chance {row['chance']:.1%}{test})"
    )


def describe_difference(row: pd.Series) -> str:
    gain, low, high = 100 * row[["difference", "low", "high"]].astype(float)
    return f"SDI minus strength: {gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
