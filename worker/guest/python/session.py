"""A session's interpreter: runs the turns that init announces on descriptor 3."""

from sandq_session import packages
from sandq_session.kernel import serve

packages.watch()
serve()
