#!/bin/bash
# Triages a folder of dumps and logs on several nodes:
#
#   sbatch triage.sbatch /scratch/job-1234 triage-1234
#
# Given the id of a job that failed, it also requeues that job if the verdict's action
# allows, without the nodes that need service. This needs jq. To run it whenever a job fails:
#
#   sbatch --dependency=afternotok:1234 triage.sbatch /scratch/job-1234 triage-1234 1234
#
# If it runs out of time, submit it again: the finished parts are kept.
#SBATCH --job-name=triage
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --time=30
set -eu
inputs=${1:?name the folder to triage}
results=${2:?name a shared folder for the results, outside the first}

# A task that fails leaves no part, and the merge then names it.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpucore triage --parts "$results/parts" "$inputs" || true
gpucore triage --merge "$results/parts"
gpucore triage --merge --json "$results/parts" >"$results/triage.json"
gpucore triage --merge --html "$results/parts" >"$results/triage.html"

failed=${3:-}
[[ -n $failed ]] || exit 0
field() { scontrol --oneliner show job "$failed" | tr ' ' '\n' | sed -n "s/^$1=//p" | sed 's/^(null)$//'; }
action=$(jq -r .action "$results/triage.json")
excluded=$(field ExcNodeList)
case $action in
restart_job) ;;
reset_gpu | reboot_node)
  # The names come from logs, so only the job's own nodes count.
  broken=$(scontrol show hostnames "$(field NodeList)" |
    grep -Fxf <(jq -r '.culprit_hosts[]? | ., split(".")[0]' "$results/triage.json") | paste -sd,)
  [[ -n $broken ]] || { echo "$action, but no file names the node: not requeued"; exit 0; }
  echo "$action: $broken"
  excluded=${excluded:+$excluded,}$broken
  ;;
*)
  echo "action $action: not requeued"
  exit 0
  ;;
esac
(($(field Restarts) < 3)) || { echo "restarted three times already: not requeued"; exit 0; }
scontrol requeuehold "$failed"
[[ -z $excluded ]] || scontrol update JobId="$failed" ExcNodeList="$excluded"
scontrol release "$failed"
