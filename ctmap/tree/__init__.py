"""The sparse Merkle tree. Depth counts key bits from the root, so height = 256 - depth.

An update opens the stored batches on the changed keys' paths (`expand`), applies the changes to
what it finds there, and hashes the result (`update`). The native core does the work, and `proof`
reads its rows in plain Python.
"""
