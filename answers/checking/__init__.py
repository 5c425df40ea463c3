"""`ingest check`: a client that trusts a map's public key, and nothing else that the map says."""
