"""A long run of mixed jobs while things fail. See docs/development.md."""
