"""Asking servers: one request, retries, replicas and their load, and servers that we start."""
