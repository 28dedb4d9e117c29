"""`TraceSource`, which capture makes and analysis reads, with its views and its metadata."""
