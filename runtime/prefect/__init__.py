"""Prefect's server and client, and how a run shows in its UI."""
