"""Runs Python jobs: a fork server, and the reports that a job leaves when it ends."""

import sys

# What a plain interpreter has loaded by now.
START_UP_MODULES = frozenset(sys.modules) - {__name__}
