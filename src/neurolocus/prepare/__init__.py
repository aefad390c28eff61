"""From time series to connectomes."""
