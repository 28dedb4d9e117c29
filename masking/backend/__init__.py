"""The passes from a circuit to assembly: selection, spilling, hardening and layout."""
