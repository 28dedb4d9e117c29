"""The circuits of AES."""
