"""The sandbox's `pip` and `python -m pip`."""

import sys

from sandq_packages.pip_command import main

sys.exit(main(sys.argv[1:]))
