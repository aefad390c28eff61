"""Arrays and geometry in, a figure out. Nothing here knows a method."""
