# collector export prompts.jsonl --format verl --output train.parquet    (and val.parquet likewise)
# python -m verl.trainer.main_ppo --config-path "$PWD/configs/training" --config-name verl-grpo
# For fresh prompts at rising levels, add: data.train_files=configs/training/curriculum.yaml
hydra:
  searchpath: [pkg://verl.trainer.config]
defaults: [ppo_trainer, _self_]

data:
  train_files: train.parquet
  val_files: val.parquet
  custom_cls:
    path: pkg://collector.training
    name: VerlDataset
  train_batch_size: 64
  max_prompt_length: 2048
  max_response_length: 8192
  filter_overlong_prompts: true
  # Each worker reads two batches ahead, which is how late a new level arrives.
  dataloader_num_workers: 1

reward:
  custom_reward_function:
    path: pkg://collector.training
    name: compute_score
    reward_kwargs:
      # The chat template tells an unfinished thought from the answer of a model that does not think.
      tokenizer: ${actor_rollout_ref.model.path}
      chat_template_kwargs: ${data.apply_chat_template_kwargs}

algorithm:
  adv_estimator: grpo

actor_rollout_ref:
  model:
    path: Qwen/Qwen3-0.6B
  actor:
    ppo_mini_batch_size: 32
    ppo_micro_batch_size_per_gpu: 1
  rollout:
    name: vllm
    n: 8
    tensor_model_parallel_size: 1
    log_prob_micro_batch_size_per_gpu: 1

trainer:
  n_gpus_per_node: 1
  total_epochs: 1
  save_freq: 50
  test_freq: 50
  logger: [console]
  default_local_dir: results/verl-grpo
