#!/usr/bin/env bash
# Identify spectra as a Slurm job array, and merge the shards when all have succeeded. Prints the last job's id.
#
#   identify.sh SHARDS FOLDER SPECTRA... [options of metaid identify]
#
# Index a large --db first, with `metaid fingerprint`. After a failure, run this again: finished work is kept.
set -euo pipefail
shards=$1 folder=$2
shift 2
mkdir -p "$folder/logs"
# Prints the job's id. Where there are several clusters, sbatch prints `id;cluster`.
submit() { sbatch --parsable --cpus-per-task="${CPUS:-2}" --output="$folder/logs/%x-%A-%a.log" "$@" | cut -d';' -f1; }

array=$(submit --job-name=identify --array="1-$shards" /dev/stdin "$shards" "$folder" "$@" <<'JOB'
#!/usr/bin/env bash
shards=$1 folder=$2
shift 2
exec metaid identify "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" -o "$folder/shards-$shards/$SLURM_ARRAY_TASK_ID"
JOB
)
submit --job-name=merge --dependency="afterok:$array" --kill-on-invalid-dep=yes /dev/stdin "$shards" "$folder" <<'JOB'
#!/usr/bin/env bash
exec metaid merge "$2/shards-$1"/*/ -o "$2"
JOB
