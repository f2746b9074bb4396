# NVIDIA Nemotron 3 Nano on vLLM. docs/servers.md has the command that serves it on this port.
#
#   collector collect --config configs/nemotron.yaml --input prompts.jsonl
base_url: http://localhost:10240/v1
model: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
output: results/nemotron.jsonl

# The model card's values for reasoning tasks.
temperature: 1.0
top_p: 1.0
# Reasoning included. With no cap, a reply that loops may hold its slot for the whole 262,144-token context.
max_tokens: 16384

repeats: 8
seed: 0
