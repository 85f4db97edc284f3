#!/bin/bash
# The folds of `crossval`, the scenes of `chain` or the blocks of `map`, shared among an array:
#   sbatch --array 1-5 --gpus 1 cluster/array.sbatch \
#     crossval --config forest_bionet.yaml --data.path plots.csv --run_dir runs/forest
# Submit it again, with any size of array, to do what is missing.
#SBATCH --job-name=bio
#SBATCH --array=1-5
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120
#SBATCH --requeue

export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  bio "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
