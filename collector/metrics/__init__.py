"""One tally of statistics, and its views."""
