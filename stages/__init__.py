"""What the steps do, spread over workers. Workers import these modules, so none imports Prefect."""
