# A whole job on a small real model, with no GPU, server or input file. It takes about a minute on
# two cores, after a download of 724 MB the first time.
#
#   collector collect --config configs/quickstart.yaml
local: true
output: results/quickstart.jsonl

# Easy enough that a model of 360M parameters gets some right. It learns the format from the examples.
dataset:
  tasks: [basic_arithmetic, chain_sum, gcd]
  size: 15
  seed: 1
  examples: 3
  system_prompt: Give only the final answer, inside <answer></answer> tags.
  config:
    basic_arithmetic: {max_terms: 2, max_digits: 1, allow_negation: false, allow_parentheses: false}
    chain_sum: {max_terms: 2, max_digits: 2}
    gcd: {min_value: 2, max_value: 20}

repeats: 4
seed: 1
temperature: 0.8
max_tokens: 48
