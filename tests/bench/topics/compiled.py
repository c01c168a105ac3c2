"""Compiled languages, beside the same compiler and run without sandq."""

import ast
import os
import re
import shlex
import subprocess

from harness import ROOT, docker

from ..baselines import Baselines
from ..report import FAILURES, Report
from ..stage import Stage

# The bare compiler runs as sandq's does: on fuse-overlayfs, root opens files far sooner.
COMPILER = "65533"
# The program, and how many of it make a round.
PROGRAMS = {
    "c": ('#include <stdio.h>\nint main(void) { puts("1"); }', 15),
    "cpp": ("#include <iostream>\nint main() { std::cout << 1 << '\\n'; }", 4),
    "go": ('package main\nimport "fmt"\nfunc main() { fmt.Println(1) }', 5),
    "rust": ('fn main() { println!("1"); }', 5),
}


def language_row(language: str) -> dict:
    table = "".join(path.read_text() for path in ROOT.glob("config/*languages.cfg"))
    row = re.search(rf"^    {language} = {{$(.*?)^    }};", table, re.MULTILINE | re.DOTALL)
    assert row, f"config/ has no language {language}"
    pairs = re.findall(r'^ *(\w+) = (".*?"|\[.*?\]);$', row[1], re.MULTILINE | re.DOTALL)
    return {key: ast.literal_eval(value) for key, value in pairs}


def ensure_image(image: str, quick: bool) -> None:
    if not docker("images", "--quiet", image):
        recipe = image.rpartition("/")[2]
        assert not quick, f"--quick builds no image: run `scripts/dev image {recipe}`"
        subprocess.run([ROOT / "scripts/dev", "image", recipe], check=True, timeout=3600)


def measure_language(stage: Stage, report: Report, language: str) -> None:
    code, count = PROGRAMS[language]
    row = language_row(language)
    ensure_image(row["image"], stage.quick)
    # The bare compiler has every CPU, and Go's uses them.
    job = {"language": language, "code": code, "limits": {"cpus": min(os.cpu_count(), 4)}}
    others = Baselines(stage, job)
    # The bare container has none of sandq's files, so it gets C's script beside the program.
    files = {row["file"]: code, "compile.sh": (ROOT / "worker/guest/c/compile.sh").read_text()}
    compiler = shlex.join(row["compile"]).replace("/.sandq/c/", "/sandbox/")
    argv = ["sh", "-c", f"{compiler} && exec {shlex.join(row['run'])}"]
    # Untimed, between runs: a compiler that found its earlier output would have little to do.
    clear = ["find", "/build", "-mindepth", "1", "-delete"]

    def without_sandq():
        return others.bare(files, [clear, argv], 2 * count, user=COMPILER)[1::2]

    ours, bare = report.compare(
        {
            f"sandq, {language}": lambda: stage.time(job, count, stdout="1\n"),
            f"bare, {language}": without_sandq,
        },
        rate=False,
        rounds=4,
    )
    report.target(f"{language}: times the bare time", ours.p50_ms / bare.p50_ms, "<=", 1.25)


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    for language in PROGRAMS:
        try:
            measure_language(stage, report, language)
        except FAILURES as error:
            report.fail(language, error)
