"""Reading parts of large files: byte ranges, members of zip archives and lines of text."""
