"""What the map says, to a client or a person. It only reads, and imports no Prefect."""
