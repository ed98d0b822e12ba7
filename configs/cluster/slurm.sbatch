#!/usr/bin/env bash
# Runs a sweep on the GPUs of several Slurm nodes. From an environment that has qecsweep:
#
#   sbatch slurm.sbatch CONFIG [OPTION...]
#
# A job that is requeued, or submitted again, resumes.
#SBATCH --job-name=qecsweep
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60
set -euo pipefail

# srun passes these on. `ray start` makes no token of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

port=$((20000 + SLURM_JOB_ID % 10000))
address=$SLURMD_NODENAME:$port
node=(--num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "$SLURM_GPUS_ON_NODE")

# This script runs on the first node, which becomes the head. The others are used as soon as they join.
ray start --head --port "$port" --temp-dir "/tmp/ray-$SLURM_JOB_ID" "${node[@]}"
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
  srun --nodes "$others" --ntasks "$others" --exclude "$SLURMD_NODENAME" \
    --cpus-per-task "$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 \
    ray start --address "$address" --block "${node[@]}" &
fi

# With exec, Slurm's SIGTERM reaches the driver. Slurm ends Ray when the job ends.
exec qecsweep run "$@" --address "$address" --device gpu
