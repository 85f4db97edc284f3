#!/bin/bash
# One run on several GPUs and nodes. Options before the script's name overrule those below:
#   sbatch --nodes 2 --gpus-per-node 4 --cpus-per-task 16 cluster/fit.sbatch \
#     fit --config mmcbe.yaml --data.path plots.csv --run_dir runs/mmcbe
# The one task on each node starts a process for each of its GPUs.
#SBATCH --job-name=bio
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --open-mode=append
# Two minutes before its time is up, the run saves and puts itself back in the queue.
#SBATCH --signal=USR1@120
#SBATCH --requeue

export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit bio "$@" --config cluster.yaml
