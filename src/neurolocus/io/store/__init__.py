"""Result folders: where they may go, and how a result's fields are written and read."""
