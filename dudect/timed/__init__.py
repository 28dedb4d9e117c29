"""The statistical check, which times calls on this computer or on a board."""
