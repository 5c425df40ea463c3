"""Checksummed, restartable copies of bundles, from a source to the store."""
