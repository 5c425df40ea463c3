"""What `ingest follow` keeps between its waves."""
