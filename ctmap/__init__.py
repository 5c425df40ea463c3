"""Pure logic: bundles, certificate fields, sorted runs, coalescing and the Merkle tree."""
