"""Files that were compiled elsewhere: objects, archives and Intel HEX."""
