"""Assembly as text: reading it line by line, expanding its macros, and writing it back."""
