"""Compiled languages, beside the same compiler and run without sandq."""

import os

from harness.fleet import metrics

from ..host import Command, compiler_on_host
from ..report import FAILURES, Report
from ..sender import Sender, Work
from ..stage import Stage, unseen

# The program, and how many of it make a round.
PROGRAMS = {
    "c": ('#include <stdio.h>\nint main(void) { puts("1"); }', 15),
    "cpp": ("#include <iostream>\nint main() { std::cout << 1 << '\\n'; }", 4),
    "go": ('package main\nimport "fmt"\nfunc main() { fmt.Println(1) }', 5),
    "rust": ('fn main() { println!("1"); }', 5),
}
# Untimed, between runs: a compiler that found its earlier output would have little to do.
CLEAR = Command(["find", "/build", "-mindepth", "1", "-delete"], "")
SOLUTION = """
#include <bits/stdc++.h>
int main() {
    std::map<std::string, int> counts;
    for (std::string word; std::cin >> word;) counts[word]++;
    std::vector<int> sizes{1};
    for (auto &[word, count] : counts) sizes.push_back(count);
    std::sort(sizes.begin(), sizes.end());
    std::cout << sizes.back() << '\\n';
}"""
TOGETHER = 10
MISSES = 'sandq_compile_cache_total{result="miss"}'


def compare_language(stage: Stage, report: Report, sender: Sender, language: str) -> None:
    code, count = PROGRAMS[language]
    count = stage.count(count, 1)
    # The bare compiler has every CPU, and Go's uses them.
    job = {"language": language, "code": code, "limits": {"cpus": min(os.cpu_count(), 4)}}
    host = compiler_on_host(stage, job, before=(CLEAR,))
    sender.warm_up(Work(job))
    takes = {
        f"sandq, {language}": lambda: sender.apart(Work(unseen(job)) for _ in range(count)),
        f"bare, {language}": lambda: host.bare(2 * count)[1::2],
        f"bubblewrap, {language}": lambda: host.bubblewrap(2 * count)[1::2],
    }
    ours, bare, _ = report.compare(takes, rate=False)
    report.target(f"{language}: times the bare time", ours.p50_ms / bare.p50_ms, "<=", 1.25)


def measure_compiled(stage: Stage, report: Report) -> None:
    stage.start_worker()
    sender = Sender(stage)
    for language in PROGRAMS:
        try:
            compare_language(stage, report, sender, language)
        except FAILURES as error:
            report.fail(language, error)


def measure_recompile(stage: Stage, report: Report) -> None:
    job = {"language": "cpp", "code": SOLUTION}
    host = compiler_on_host(stage, job)
    worker = stage.start_worker(SANDQ_WORKER_LISTEN="127.0.0.1:0")
    sender = Sender(stage)
    sender.warm_up(Work(job))
    takes = {
        "sandq, first run": lambda: sender.apart([Work(unseen(job))]),
        "sandq, compiled before": lambda: sender.apart([Work(job)] * stage.count(20), 0.5),
    }
    first, again, *_ = report.compare(takes | host.both(1, ", compile and run"), False, rounds=3)
    report.target("times as fast as its first run", first.p50_ms / again.p50_ms, ">=", 25)

    misses = metrics(worker)[MISSES]
    samples = sender.keep_busy([Work(unseen(job))] * TOGETHER, TOGETHER)
    seconds = max(end for _, end in samples) - min(start for start, _ in samples)
    report.value(f"{TOGETHER} of a new source together, in all", 1000 * seconds, "ms")
    report.target(f"compiles for those {TOGETHER}", metrics(worker)[MISSES] - misses, "<=", 1)
