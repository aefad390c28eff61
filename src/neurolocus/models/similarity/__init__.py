"""How alike people are in each searchlight, without building their signature vectors.

``data`` is (subject, location, time) float32 with standardised rows. Each index returns, for each
of its scales, a (searchlight, pair) array of correlations; pairs follow ``np.triu_indices``.
"""
