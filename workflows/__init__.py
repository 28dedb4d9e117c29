"""Jobs that span several packages. Nothing here parses arguments or prints."""
