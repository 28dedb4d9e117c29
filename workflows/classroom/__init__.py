"""A teacher's tools, behind `masklab assign` and `masklab grade`."""
