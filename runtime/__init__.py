"""What a run stands on: its settings, the lock, its workers, its record and Prefect."""
