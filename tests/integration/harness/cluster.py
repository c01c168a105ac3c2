"""A RabbitMQ cluster of three nodes, numbered from 0, apart from the stack's own broker."""

import copy
import os
import re
import subprocess
import tempfile
from pathlib import Path

from .services import Services
from .waiting import wait_until


class Cluster:
    def __init__(self) -> None:
        # Not pytest's folder, which is closed to the user that the nodes run as.
        self._folder = tempfile.mkdtemp(prefix="sandq-cluster-")
        try:
            self.urls = self._run("start").split()
        except BaseException:
            self.close()
            raise

    def in_place_of(self, services: Services, node: int) -> Services:
        """Return services with the same database, and that node as their broker."""
        changed = copy.copy(services)
        changed.amqp_url = self.urls[node]
        return changed

    def leader_of(self, queue: str) -> int:
        pattern = re.compile(rf"^{re.escape(queue)}\tnode(\d)@", re.MULTILINE)
        return int(wait_until(lambda: pattern.search(self._run("leaders")), 120, "a leader")[1])

    def kill(self, node: int) -> None:
        self._run("kill", f"node{node}")

    def close(self) -> None:
        self._run("destroy")

    def _run(self, *args: str) -> str:
        return subprocess.run(
            [Path(__file__).with_suffix(".sh"), *args],
            env=os.environ | {"SANDQ_DEV_DIR": self._folder, "SANDQ_DEV_TLS": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            timeout=600,
            check=True,
        ).stdout
