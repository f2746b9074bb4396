"""Rollout files: appending, locking, resuming, reading and merging."""
