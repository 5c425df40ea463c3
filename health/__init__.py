"""Whether all is well: the checks, and how doctor, status, alerts and metrics show them."""
