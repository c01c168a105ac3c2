"""Finds sanitizer reports, which can come with any exit code."""

import re

REPORT = re.compile(
    r"(?:ERROR|WARNING|SUMMARY): \w+Sanitizer"
    r"|Sanitizer has encountered a fatal error"
    r"|\.[ch]:\d+:\d+: runtime error: "
)


def assert_no_report(output: str, source: str) -> None:
    report = REPORT.search(output)
    if report:
        start = output.rfind("\n", 0, report.start()) + 1
        raise AssertionError(f"sanitizer report from {source}:\n{output[start : start + 8000]}")
