"""The schema, bulk loading, the ledger and the private MySQL server."""
