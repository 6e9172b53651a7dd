#!/usr/bin/env bash
# Train FOLDER/model.h5 as a chain of Slurm jobs and job arrays. Prints the last job's id.
#
#   train.sh SHARDS FOLDER LIBRARY...
#
# After a failure, run this again: finished work is kept.
set -euo pipefail
shards=$1 folder=$2
shift 2
mkdir -p "$folder/logs"

# step NAME [sbatch options] -- COMMAND...: one job, after the one before. In an array, % in COMMAND is the task's number.
last=
step() {
  local options=(--job-name="$1" ${last:+--dependency="afterok:$last" --kill-on-invalid-dep=yes})
  while shift && [[ $1 != -- ]]; do options+=("$1"); done
  last=$(sbatch --parsable --cpus-per-task="${CPUS:-2}" --output="$folder/logs/%x-%A-%a.log" "${options[@]}" \
    /dev/stdin "${@:2}" <<'JOB'
#!/usr/bin/env bash
[[ -z ${SLURM_ARRAY_TASK_ID:-} ]] || set -- "${@//%/$SLURM_ARRAY_TASK_ID}"
exec "$@"
JOB
  )
  last=${last%%;*}  # where there are several clusters, sbatch prints `id;cluster`
}

# sharded NAME COMMAND...: an array that writes NAME.I.h5, and a job that merges those into NAME.h5.
sharded() {
  local name=$1 parts=()
  shift
  for number in $(seq "$shards"); do parts+=("$name.$number.h5"); done
  step "$name" --chdir="$folder" --array="1-$shards" -- "$@" --shard "%/$shards" -o "$name.%.h5"
  step "merge-$name" --chdir="$folder" -- metaid merge "${parts[@]}" -o "$name.h5"
}

folder=$(realpath "$folder")
step parse -- metaid parse "$@" -o "$folder/library.h5"
step trees --chdir="$folder" -- metaid fragtree library.h5 --reference -o trees.h5
step fingerprints --chdir="$folder" -- metaid fingerprint library.h5 -o fingerprints.h5
sharded kernels metaid kernel trees.h5
sharded model metaid train kernels.h5 fingerprints.h5
echo "$last"
