"""The host's side of the SimpleSerial protocol."""
