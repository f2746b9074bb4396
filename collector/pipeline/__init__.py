"""The stages wired together, for collecting and rescoring."""
