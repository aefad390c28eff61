"""From arrays over regions to time series, connectomes or maps."""
