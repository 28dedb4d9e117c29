"""Boards and processors under Unicorn. They compute outputs, and never traces."""
