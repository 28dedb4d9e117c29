"""Every check on one subject, with one verdict."""
