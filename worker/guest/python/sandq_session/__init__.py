"""Runs the turns of a Python session in one namespace, as a notebook runs its cells."""
