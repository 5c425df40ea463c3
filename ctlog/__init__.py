"""Live CT logs: their protocols, and the proofs of what they serve."""
