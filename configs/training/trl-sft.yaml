# collector export rollouts.jsonl --format sft --output sft.parquet
# trl sft --config configs/training/trl-sft.yaml
model_name_or_path: Qwen/Qwen3-0.6B
datasets:
  - path: parquet
    data_files: sft.parquet
output_dir: results/sft
# TRL cuts rows at 1,024 tokens by default, which removes the answer. The export prints what is needed.
max_length: 16384
# Learn the replies, not the questions. For --token-ids rows, which carry their own mask, set it to false.
assistant_only_loss: true
learning_rate: 1.0e-5
per_device_train_batch_size: 1
gradient_accumulation_steps: 16
num_train_epochs: 1
