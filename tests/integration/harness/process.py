"""A sandq command that a test talks to while it runs."""

import os
import select
import subprocess
import tempfile
import time

from .deployment import Deployment
from .paths import sandq_binary
from .sanitizers import assert_no_report

TIMEOUT = 120


class Process:
    def __init__(self, deployment: Deployment, *args, env=None, **streams) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in __exit__
        self._unread = b""
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(
            [sandq_binary(), *map(str, args)],
            env=deployment.environment(env),
            bufsize=0,
            **(defaults | streams),
        )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_) -> None:
        with self._errors, self.process:
            self.process.terminate()
            try:
                self.process.wait(TIMEOUT)
            finally:
                self.process.kill()
            assert_no_report(self.errors(), str(self.process.args))

    def errors(self) -> str:
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.process.stdin.write(rest) :]

    def read_until(self, end: bytes, fd: int | None = None) -> bytes:
        """Return its output, or what `fd` gives, up to and including `end`."""
        fd = self.process.stdout.fileno() if fd is None else fd
        deadline = time.monotonic() + TIMEOUT
        while end not in self._unread:
            ready = select.select([fd], [], [], max(deadline - time.monotonic(), 0))[0]
            more = os.read(fd, 1 << 20) if ready else b""
            assert more, f"no {end!r} after {self._unread[-500:]!r}\n{self.errors()}"
            self._unread += more
        before, _, self._unread = self._unread.partition(end)
        return before + end

    def finish(self) -> tuple[int, bytes]:
        """End its input, and return its exit code and the rest of its output."""
        rest = self.process.communicate(timeout=TIMEOUT)[0] or b""
        return self.process.returncode, self._unread + rest
