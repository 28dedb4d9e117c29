"""What the build of a described function adds: its call, its checks, generators, a linked ELF."""
