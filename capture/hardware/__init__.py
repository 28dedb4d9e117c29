"""`ChipWhisperer`, the bench with a real board, and a simulated scope to stand in for one."""
