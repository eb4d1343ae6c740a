"""What adapts the shipped models to each place, and keeps them from doing harm."""
