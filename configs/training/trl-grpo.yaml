# collector export prompts.jsonl --format grpo --output grpo.parquet
# trl grpo --config configs/training/trl-grpo.yaml
model_name_or_path: Qwen/Qwen3-0.6B
datasets:
  - path: parquet
    data_files: grpo.parquet
output_dir: results/grpo
reward_funcs:
  - collector.training.trl_reward
# A reply that is cut off earns nothing, and TRL's default of 512 cuts most thoughts.
max_completion_length: 8192
num_generations: 8
learning_rate: 1.0e-6
per_device_train_batch_size: 1
# 64 replies are 8 prompts a step, for each GPU. With a smaller file, TRL takes no step at all.
gradient_accumulation_steps: 64
num_train_epochs: 1
