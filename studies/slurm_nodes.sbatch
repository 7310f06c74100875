#!/bin/bash
# A Slurm job on several nodes with 8 GPUs each, with MPI ranks. At the time limit it is requeued, and resumes.
#   source .venv/bin/activate; sbatch THIS_FILE study.toml [options of autotune run]
# Add your site's --partition and --account. DEVICE=cpu runs without GPUs; RESULTS names the databases' folder.
#SBATCH --job-name=autotune
#SBATCH --nodes=4
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=autotune-%j.log
set -euo pipefail

study=${1:?name a study file after the script}
shift
restarts=${SLURM_RESTART_COUNT:-0}
# `srun --mpi=list` names the choices: pmi2 suits MPICH and Intel MPI, pmix Open MPI, and cray_shasta a Cray.
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
hardware=(--device "${DEVICE:-gpu}" --launcher srun)

# A job that was requeued resumes its study, even one begun with --fresh.
options=()
for option in "$@"; do
    [[ $option == --fresh && $restarts -gt 0 ]] || options+=("$option")
done

# SQLite takes writers from one host only, so each study and device model has its own file. `autotune merge` joins them.
model=$(autotune devices "${hardware[@]}" --json |
    python -c 'import json, re, sys; print("-".join(re.findall(r"\w+", json.load(sys.stdin)["device"])))')
mkdir -p "${RESULTS:=results}"
db="$RESULTS/$(basename "$study" .toml).$model.db"

# Slurm signals this shell alone, and a shell takes signals only while it waits for a background job.
autotune run "$study" --db "$db" "${hardware[@]}" "${options[@]}" &
tuner=$!
trap 'signalled=USR1; kill -USR1 $tuner' USR1
trap 'signalled=TERM; kill -TERM $tuner' TERM
status=0
wait $tuner || status=$?
if [[ -v signalled ]]; then
    status=0
    wait $tuner || status=$?
    if [[ $signalled == USR1 && $status -gt 128 && $restarts -lt ${MAX_REQUEUES:-10} ]]; then
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit $status
