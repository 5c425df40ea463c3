"""Checking bundles that another program downloaded."""
