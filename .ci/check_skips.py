"""List the skipped tests in pytest's JUnit report. Fail for any that could have run."""

import sys
from pathlib import Path
from xml.etree import ElementTree

# The `shared` fixture's reason. Every other need of a test is installed by .ci/run.
NO_REFERENCE_DATA = "the reference data is not beside the checkout"
has_reference_data = (Path(__file__).absolute().parents[2] / "shared").is_dir()

cases = list(ElementTree.parse(sys.argv[1]).iter("testcase"))
reasons = []
for case in cases:
    for skip in case.iter("skipped"):
        reasons.append(skip.get("message"))
        print(f"Skipped {case.get('classname')}.{case.get('name')}: {reasons[-1]}")
if len(reasons) == len(cases):
    sys.exit(f"No test ran in {sys.argv[1]}.")
if wrong := [each for each in reasons if has_reference_data or each != NO_REFERENCE_DATA]:
    sys.exit(f"{len(wrong)} of these tests must not be skipped.")
