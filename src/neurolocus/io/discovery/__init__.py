"""Finding the scans in a folder."""
