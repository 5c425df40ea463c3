"""The checks. `listing` names them all, for `doctor`, `status`, alerts and metrics."""
