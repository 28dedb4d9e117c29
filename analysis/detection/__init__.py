"""Leakage tests. Each measures evidence in its own way, and all share one verdict.

`api` turns the arguments into a `LeakageTest` (`two_classes`, `specific`, `lascar_engine`). `runs` makes one
pass of it over the traces, which gives `Evidence`. `examined` adds the health check, and any further pass
that a fault calls for. `verdict` decides, with `doubts`, `follow_up` and the positive control.
"""
