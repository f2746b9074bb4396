"""Reading and checking input rows, and turning them into requests."""
