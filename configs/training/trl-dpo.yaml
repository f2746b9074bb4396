# collector export rollouts.jsonl --format dpo --output dpo.parquet
# trl dpo --config configs/training/trl-dpo.yaml
model_name_or_path: Qwen/Qwen3-0.6B
datasets:
  - path: parquet
    data_files: dpo.parquet
output_dir: results/dpo
# TRL cuts rows at 1,024 tokens by default, which removes the answer. The export prints what is needed.
max_length: 16384
learning_rate: 5.0e-7
per_device_train_batch_size: 1
gradient_accumulation_steps: 16
num_train_epochs: 1
