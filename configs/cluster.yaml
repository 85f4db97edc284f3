# Add to any config to use every GPU: --config mmcbe.yaml --config cluster.yaml
# Under srun or torchrun, the numbers of nodes and of processes on each come from the launcher.
trainer:
  devices: auto
