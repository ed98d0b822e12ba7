#!/usr/bin/env bash
# Runs a sweep as a job on a Ray cluster whose nodes have qecsweep installed.
#
#   RAY_API_SERVER_ADDRESS=http://HEAD:8265 submit.sh CONFIG OUT [OPTION...]
#
# The config's folder is uploaded but for results/, .git and .venv, so keep its circuits and Python files in it.
# The job runs in a temporary folder: OUT must be s3://, gs:// or an absolute path on the head node.
set -euo pipefail
config=${1:?Give a config and where its results go}
out=${2:?Give where the results go}
shift 2
if [[ $out != /* && $out != *://* ]]; then
  echo "error: $out would be deleted with the job. Give s3://, gs:// or an absolute path." >&2
  exit 2
fi
# Ray's versions quote a job's arguments in different ways, and older ones cut an address at its &.
command=$(printf '%q ' exec qecsweep run "$(basename "$config")" --out "$out" "$@" | base64 | tr -d '\n')
export RAY_RUNTIME_ENV_IGNORE_GITIGNORE=1 # circuits that a script writes are often ignored by git
exec ray job submit --working-dir "$(dirname "$config")" \
  --runtime-env-json '{"excludes": [".git", ".venv", "/results"]}' -- \
  bash -c "source <(echo $command | base64 -d)"
