"""Extracting an answer, verifying it in killable workers, and shaping the reward."""
