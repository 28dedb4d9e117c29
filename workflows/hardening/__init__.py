"""`harden`: from leaking sources to repaired ones, with their two proofs."""
