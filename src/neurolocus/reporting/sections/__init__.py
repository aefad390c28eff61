"""One module per kind of result, each with ``page(result) -> Page``."""
