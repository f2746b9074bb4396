#!/bin/bash
#SBATCH --job-name=collector
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=96G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
#
# Collect on a Slurm cluster: one job and one server for each shard, then a job that merges them.
# Run it on the login node, with `collector` and `vllm` on the PATH:
#
#   configs/slurm.sh 8 results/run --config configs/nemotron.yaml --input prompts.jsonl
#
# A shard that is pre-empted, runs out of time or loses its server continues where it stopped, and so
# does the whole job when this command is repeated. SBATCH_PARTITION and SBATCH_ACCOUNT apply to all.
set -uo pipefail

# {port} becomes a free port, since shards may share a node.
default_server='vllm serve nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16 --host 127.0.0.1 --port {port}
  --max-num-seqs 64 --max-model-len 32768 --trust-remote-code --reasoning-parser nemotron_v3'
server=${SERVER:-${default_server//$'\n'/}}

refuse() {
  echo "error: $1" >&2
  exit 2
}

submit() {
  [[ ${1:-} =~ ^[1-9][0-9]*$ && ${2:--} != -* ]] || refuse "usage: $0 SHARDS FOLDER [FLAGS OF collector collect]"
  local count=$1 folder=$2 array files=() merge index
  shift 2
  [[ " $* " != *" --overwrite "* ]] || refuse "--overwrite would erase a shard at each restart. Use a new folder."
  # A mistake should cost seconds here, not a wait in the queue.
  collector collect "$@" --launch "$server" --shard "0/$count" --output "$folder/shard-{shard}.jsonl" \
    --dry-run >/dev/null || exit
  mkdir -p "$folder" || exit
  array=$(sbatch --parsable --array="0-$((count - 1))" --output="$folder/slurm-%a.log" \
    "$0" --in-job "$count" "$folder" "$@") || exit
  array=${array%%;*}
  for ((index = 0; index < count; index++)); do files+=("$folder/shard-$index.jsonl"); done
  # afterany: the merge also runs when a shard fails, and names what is missing.
  printf -v merge '%q ' collector merge "${files[@]}" --output "$folder/rollouts.jsonl" --overwrite
  sbatch --job-name=collector-merge --requeue --time=1:00:00 --dependency="afterany:$array" \
    --output="$folder/slurm-merge.log" <<<"#!/bin/bash"$'\n'"$merge" >/dev/null || exit
  echo "Submitted job $array with $count shards. The result will be $folder/rollouts.jsonl."
}

saved() {
  if [[ -f $1 ]]; then wc -l <"$1"; else echo 0; fi
}

collect_shard() {
  local count=$1 folder=$2 index=$SLURM_ARRAY_TASK_ID ended='' before pid status
  shift 2
  before=$(saved "$folder/shard-$index.jsonl")
  collector collect "$@" --launch "$server" --shard "$index/$count" --output "$folder/shard-{shard}.jsonl" &
  pid=$!
  # TERM is pre-emption, after which Slurm requeues the job itself, or scancel, after which nobody should.
  trap 'ended=yes; kill -TERM $pid 2>/dev/null' TERM
  # USR1 comes two minutes before the time limit.
  trap 'kill -TERM $pid 2>/dev/null' USR1
  # A signal interrupts `wait` while the last replies are still being saved.
  while kill -0 $pid 2>/dev/null; do wait $pid; done
  wait $pid
  status=$?
  # Only after progress, so that a prompt which always fails does not reload the model for ever.
  if [[ -z $ended && $status =~ ^(1|137|143)$ ]] && (($(saved "$folder/shard-$index.jsonl") > before)); then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$index"
  fi
  exit $status
}

if [[ ${1:-} == --in-job ]]; then
  shift
  collect_shard "$@"
else
  submit "$@"
fi
