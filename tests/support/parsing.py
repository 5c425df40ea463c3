"""Parsing one bundle alone."""

from types import SimpleNamespace

from ctmap.parse import parse_bundles


def parse_bundle(path, as_of, stem, link_looked_up=False):
    """Gives the bundle's counts and its sorted runs, as one object."""
    found = parse_bundles([path], as_of, stem, None, link_looked_up)
    counts = found.bundles.pop()
    return SimpleNamespace(**vars(found), **vars(counts))
