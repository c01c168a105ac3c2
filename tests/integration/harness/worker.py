"""One `sandq worker` process."""

import os
import signal
import subprocess
from pathlib import Path

from .paths import sandq_binary
from .sanitizers import assert_no_report
from .waiting import wait_until


class Worker:
    def __init__(self, args: list[str], env: dict[str, str], log_path: Path) -> None:
        self.log_path = log_path
        self._exit_was_seen = False
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sandq_binary(), "worker", *args],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def pid(self) -> int:
        return self.process.pid

    def is_running(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text: str, timeout: float = 60, count: int = 1) -> None:
        """Wait until the log holds `text` `count` times; fail at once if the worker exits first."""

        def logged() -> bool:
            was_running = self.is_running()
            found = self.log().count(text) >= count
            assert found or was_running, f"the worker exited before {text!r}:\n{self._tail()}"
            return found

        wait_until(logged, timeout, f"{text!r} in {self.log_path}")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def freeze(self) -> None:
        """Return once every thread has stopped, which on a busy machine takes a while."""
        self.signal(signal.SIGSTOP)
        flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        wait_until(lambda: os.waitid(os.P_PID, self.pid, flags), 60, "the worker to stop")

    def wait(self, timeout: float = 60) -> int:
        """Return the exit code, which is then the test's to judge."""
        self._exit_was_seen = True
        try:
            code = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait(30)
            raise AssertionError(f"no exit within {timeout} s:\n{self._tail()}") from None
        self.assert_no_sanitizer_report()
        return code

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def stop(self, timeout: float = 60) -> None:
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        code = self.wait(timeout)
        assert code == 0, f"the worker exited with {code}:\n{self._tail()}"

    def assert_no_sanitizer_report(self) -> None:
        assert_no_report(self.log(), str(self.log_path))

    def close(self) -> None:
        """Stop it, and fail if it had ended without the test expecting that."""
        if not self._exit_was_seen:
            assert self.is_running(), f"the worker died ({self.wait()}):\n{self._tail()}"
            self.stop()

    def _tail(self) -> str:
        return self.log()[-4000:]
