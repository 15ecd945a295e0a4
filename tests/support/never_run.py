"""Fails if a test was skipped in every JUnit report that has it: `python -m tests.support.never_run REPORT...`."""

import sys
from xml.etree import ElementTree

NO_SHARED_DATA = "../shared/data is absent"  # It cannot be committed, so a clean checkout may lack it.


def never_run(reports):
    ran, skipped = set(), set()
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            skip = case.find("skipped")
            excused = skip is None or skip.get("message") == NO_SHARED_DATA
            (ran if excused else skipped).add(f"{case.get('classname')}::{case.get('name')}")
    return sorted(skipped - ran)


if __name__ == "__main__":
    if names := never_run(sys.argv[1:]):
        sys.exit("\n".join(["These tests were skipped wherever they were collected:", *names]))
