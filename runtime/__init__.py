"""What a run stands on: its settings, its hold on the map, its workers and Prefect."""
