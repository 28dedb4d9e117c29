"""The assessment behind `masklab assess`, and its page."""
