"""Prints how many tests of a JUnit report passed, and how many did not."""

import sys
from xml.etree import ElementTree

# A skipped test has shown nothing, so it does not count as passed.
BAD_OUTCOMES = {"failure", "error", "skipped"}


def main() -> None:
    # A test that fails and then fails to clean up is listed twice.
    passed: dict[tuple[str, str], bool] = {}
    for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
        name = (case.get("classname", ""), case.get("name", ""))
        clean = not any(child.tag in BAD_OUTCOMES for child in case)
        passed[name] = passed.get(name, True) and clean
    total = sum(passed.values())
    print(total, len(passed) - total)


if __name__ == "__main__":
    main()
