"""Clustering of subjects from the inner products of their maps, which are computed only once."""
