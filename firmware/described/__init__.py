"""What the build of a described function adds: its call, its generators, and any linked ELF file."""
