"""The built-in ciphers, each written once as a circuit."""
