# collector export rollouts.jsonl --format sft --token-ids --output sft.parquet
# torchrun -m verl.trainer.sft_trainer --config-path "$PWD/configs/training" --config-name verl-sft
hydra:
  searchpath: [pkg://verl.trainer.config]
defaults: [sft_trainer_engine, _self_]

data:
  train_files: sft.parquet
  custom_cls:
    path: pkg://collector.training
    name: VerlSFTDataset
  train_batch_size: 16
  max_length: 16384
  max_token_len_per_gpu: ${data.max_length}

model:
  # It must share its tokenizer with the model that made the rollouts.
  path: Qwen/Qwen3-0.6B

trainer:
  total_epochs: 1
  logger: [console]
  default_local_dir: results/verl-sft
