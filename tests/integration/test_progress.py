"""How `make demo` shows its steps: scripts/lib/progress.sh."""

import re

from harness import ROOT
from harness.installing import attempt


def run_steps(folder, steps: str):
    library = ROOT / "scripts/lib"
    start = f"source {library}/common.sh; source {library}/progress.sh; begin_steps 2 steps.log"
    return attempt("bash", "-c", f"{start}; {steps}", cwd=folder)


def without_times(text: str) -> list[str]:
    return re.sub(r"\d+:\d\d  ", "", text).splitlines()


def test_a_step_takes_one_line_and_its_output_goes_to_the_log(tmp_path):
    done = run_steps(tmp_path, "step One echo details; step Two true")
    assert (done.returncode, done.stderr) == (0, "")
    assert without_times(done.stdout) == ["[1/2] One", "[2/2] Two"]
    assert (tmp_path / "steps.log").read_text() == "==> One\ndetails\n==> Two\n"


def test_a_long_step_shows_what_it_is_doing(tmp_path):
    done = run_steps(tmp_path, "REMINDER_SECONDS=0.2; step One sh -c 'echo busy; sleep 2'")
    assert "[1/2] ... busy" in without_times(done.stdout)


def test_a_failure_stops_the_steps_and_shows_the_end_of_the_log(tmp_path):
    done = run_steps(tmp_path, "step One sh -c 'seq 100; exit 3'; step Two true")
    assert (done.returncode, without_times(done.stdout)) == (1, ["[1/2] One"])
    assert done.stderr.splitlines() == [
        *map(str, range(81, 101)),
        "error: step 1 of 2 failed; the whole log is steps.log",
    ]
