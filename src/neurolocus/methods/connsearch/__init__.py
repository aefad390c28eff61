"""ConnSearch: a searchlight over the connectome (Bogdan et al., 2023)."""
