# Fresh prompts for verl, each task at the level that the model can just manage: see verl-grpo.yaml.
tasks:  # A list, or names with weights.
  countdown: 2
  knights_knaves: 1
  leg_counting: 1
size: 100000  # Prompts in the job.
seed: 1
window: 256  # The recent replies of a task that its pass rate is taken over.
raise_above: 0.7
lower_below: 0.3
