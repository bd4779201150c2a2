"""The sections of ./dev bench, and what they share."""
