"""Prefect flows, deployments and settings: the order of things."""

import compat  # noqa: F401  (serves the names that have left this package)
