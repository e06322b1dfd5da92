"""The networks: backbones with taps, gates, distillation and readouts."""
