"""What each call gets: input plans, shares and random streams. It is the same on any bench."""
