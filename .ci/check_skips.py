"""List the tests that ran in none of these JUnit reports of pytest. Fail if one could have run."""

import sys
from pathlib import Path
from xml.etree import ElementTree

# The `shared` fixture's reason. Every other need of a test is installed by .ci/run.
NO_REFERENCE_DATA = "the reference data is not beside the checkout"
has_reference_data = (Path(__file__).absolute().parents[2] / "shared").is_dir()

ran, skipped = set(), {}
for report in sys.argv[1:]:
    ran_here = set()
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}.{case.get('name')}"
        if (skip := case.find("skipped")) is None:
            ran_here.add(name)
        else:
            skipped[name] = skip.get("message")
    if not ran_here:
        sys.exit(f"No test ran in {report}.")
    ran |= ran_here

reasons = {name: reason for name, reason in skipped.items() if name not in ran}
for name, reason in reasons.items():
    print(f"Skipped {name}: {reason}")
if wrong := [each for each in reasons.values() if has_reference_data or each != NO_REFERENCE_DATA]:
    sys.exit(f"{len(wrong)} of these tests must not be skipped.")
