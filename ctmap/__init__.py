"""Pure logic: bundles, certificate fields, sorted runs, coalescing and the Merkle tree."""

import compat  # noqa: F401  (serves the names that have left this package)
