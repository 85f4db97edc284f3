"""The network that is pretrained on simulated forests, its weights, and its use on plots."""
