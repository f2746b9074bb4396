"""Other ways to do collector's job. Each is a script that runs in its own environment, without collector."""
