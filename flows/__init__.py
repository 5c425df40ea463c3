"""The order of things: a flow for each command, the deployments, and the Python interface."""
