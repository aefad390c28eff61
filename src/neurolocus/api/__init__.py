"""The functions that span layers: saving, loading, reporting and the demo."""
