"""What the build of a described function adds: a check of its prototype, its generators, a linked ELF."""
