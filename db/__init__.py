"""The schema, bulk loading, the ledger and the private MySQL server."""

import compat  # noqa: F401  (serves the names that have left this package)
