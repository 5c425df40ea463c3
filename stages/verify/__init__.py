"""Verify: derive the whole map again from the stored certificates, and compare."""
