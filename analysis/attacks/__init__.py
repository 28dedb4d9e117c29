"""Key recovery by correlation and by templates, and the rank of a known key."""
