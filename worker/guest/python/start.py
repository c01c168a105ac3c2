"""Start the fork server as `python3 /sandbox/main.py`, with our sitecustomize on the path.

The path is set here, not in the language table, to keep the image's own PYTHONPATH.
"""

import os

from sandq_launcher.interpreter import exec_python

exec_python(["/sandbox/main.py"], dict(os.environ))
