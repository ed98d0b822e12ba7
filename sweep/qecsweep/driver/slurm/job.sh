# The body of a job's script. What stands before it sets: python, requeues and run.
# shellcheck shell=bash disable=SC2016,SC2154,SC2317
set -euo pipefail

say() { echo "qecsweep: $*" >&2; }
free_port() { "$python" -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])'; }

# Runs on every node. Left to its defaults, Ray would count the whole machine, and take ports that other
# jobs want.
serve() {
  local gpus=${SLURM_GPUS_ON_NODE:-0}
  local start=(ray start --block --num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "$gpus"
    --object-store-memory $((2 ** 27 + gpus * 2 ** 29))
    --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)
  if [[ $SLURMD_NODENAME == "$head" ]]; then
    exec "${start[@]}" --head --node-ip-address "$ip" --port "$port" --temp-dir "$folder" \
      --dashboard-port "$(free_port)" --ray-client-server-port "$(free_port)" >/dev/null
  fi
  # The head may still be starting, and a node whose Ray has died may join again.
  for attempt in {1..10}; do
    "${start[@]}" --address "$ip:$port" >/dev/null && return
    say "Ray ended on $SLURMD_NODENAME, at attempt $attempt of 10."
    sleep 5
  done
}

# This script runs on the first node, which becomes the head. The others are used as soon as they join.
start_cluster() {
  local step=(srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --export ALL --exclude "$SLURMD_NODENAME")
  local head=$SLURMD_NODENAME folder=/tmp/ray-$UID-$SLURM_JOB_ID-$$ ip port

  # A node's name need not be a host's, and a host may have several addresses. So another node is asked
  # where its task came from. A TaskProlog may print lines of its own.
  ip=$("${step[@]}" --nodes 1 --ntasks 1 \
    bash -c 'printf "\nqecsweep-head %s\n" "$SLURM_LAUNCH_NODE_IPADDR"' | sed -n 's/^qecsweep-head //p')
  if [[ ! $ip ]]; then
    say "Slurm did not tell the other nodes the address of $head."
    exit 1
  fi
  port=$(free_port)

  token_file=$(mktemp /tmp/qecsweep-token.XXXXXX)
  ray_head=''
  trap 'rm -f "$token_file"; kill -TERM $ray_head 2>/dev/null || true' EXIT
  RAY_AUTH_TOKEN=$("$python" -c 'import secrets; print(secrets.token_hex(32))' | tee "$token_file")
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
  export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=1 # or the head holds the nodes for 30 s after the run

  local others=$((SLURM_JOB_NUM_NODES - 1))
  "${step[@]}" --nodes "$others" --ntasks "$others" --no-kill --kill-on-bad-exit=0 --wait 0 \
    bash -c "$(declare -p python head folder ip port; declare -f say free_port serve); serve" &
  serve & # not as a step, so that it outlasts the warning of a preemption, and the driver can leave it
  ray_head=$!
  until [[ -s $folder/ray_current_cluster || $stopped_by ]]; do
    if ((SECONDS > 300)); then
      say "Ray did not start on $head in 5 minutes. Its logs are in $folder there."
      exit 1
    fi
    sleep 0.5 || true
  done
  say "The dashboard is on $head, and its token in $token_file there."
  export RAY_ADDRESS=$ip:$port
}

driver='' stopped_by=''
stop() {
  stopped_by=$1
  if [[ $driver ]]; then kill -TERM "$driver" 2>/dev/null || true; fi
}
trap 'stop limit' USR1
trap 'stop slurm' TERM

# Where preemption has a GraceTime, Slurm announces it to the job's steps and not to this script.
relay_preemption() {
  local status=0
  srun --overlap --nodes 1 --ntasks 1 --nodelist "$SLURMD_NODENAME" sleep infinity &>/dev/null || status=$?
  if ((status == 143)); then kill -TERM $$; fi
}
relay_preemption &>/dev/null &

unset RAY_ADDRESS
if ((SLURM_JOB_NUM_NODES > 1)); then start_cluster; fi

status=143
if [[ ! $stopped_by ]]; then
  "$python" -m qecsweep run "${run[@]}" &
  driver=$!
  # A signal ends a wait at once, while the driver still stores its shards.
  while kill -0 "$driver" 2>/dev/null; do wait "$driver" || true; done
  wait "$driver" && status=0 || status=$?
fi

if [[ $stopped_by == limit ]] && ((status == 143)); then
  if ((${SLURM_RESTART_COUNT:-0} < requeues)); then
    say "The time limit is near. The job goes back into the queue, and will resume."
    scontrol requeue "$SLURM_JOB_ID"
  else
    say "The time limit is near. Submit the job again to resume."
  fi
elif [[ $stopped_by == slurm ]] && ((status == 143)); then
  # A job that ends within its GraceTime would count as failed, and Slurm would not requeue it.
  facts=$(scontrol show job "$SLURM_JOB_ID") || true
  if [[ $facts == *JobState=RUNNING* && $facts == *PreemptTime=[0-9]* ]]; then
    say "The job is preempted. It goes back into the queue, and will resume."
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit "$status" # Slurm then ends Ray on the other nodes
