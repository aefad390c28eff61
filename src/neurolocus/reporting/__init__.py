"""Reports: one renderer over generic blocks, and one section module per analysis."""
