"""What debug information and the source files say of the code: its lines, macros and prototypes."""
