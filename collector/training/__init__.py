"""From rollouts to training: exports, the Hub, and adapters for verl and TRL."""
