"""Designs, relabellings, folds and p-values."""
