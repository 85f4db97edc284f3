# A W&B sweep. Set the data below, run `wandb sweep cluster/sweep.yaml`, and start its agents.
method: bayes
run_cap: 30
metric:
  name: val/best_rmse # validation plots choose, so that the held-out scores stay honest
  goal: minimize
parameters:
  model.learning_rate: { distribution: log_uniform_values, min: 0.0003, max: 0.01 }
  model.weight_decay: { values: [0, 0.05, 0.2] }
  model.linear_share: { values: [0, 0.25, 0.5] }
command: [bio, fit, --config=forest_bionet.yaml, --data.path=plots.csv, --data.target=biomass, "${args}"]
