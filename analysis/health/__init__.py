"""The health check: whether a set of traces can support a verdict, and which traces cannot be used.

`examination` runs it, in four steps:

1. `pilot` reads a few hundred traces from all over the set.
2. `texture` and `baseline` learn from those what a healthy trace looks like.
3. `screen` holds each trace against that as it streams past, leaves out the bad ones, and keeps a log.
4. Faults of the whole set are sought in that log (`history`, `class_order`) and in the pilot (`alignment`,
   `local_jitter`, `moving_pulse`, `local_levels`, `clipping`, `noise`, `spikes`, `answers`).

Throughout, `rows` are the numbers that traces have in their source, counted from 0.
"""
