"""`ingest bench ingest`: the same bundles under several settings, in databases of its own."""
