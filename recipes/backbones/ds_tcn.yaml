# The default: Table 1's architecture, trained on what a device hears in a room. Fillers are cut into short
# pieces and batches are small, so that a few hours of audio give it enough steps.
dataset_conf:
  feats_type: fbank
  fbank_conf: {num_mel_bins: 40, frame_length: 25, frame_shift: 10, dither: 0.0}  # Dither would hide gaps of zeros.
  resample_conf: {resample_rate: 16000}
  filter_conf: {max_length: 300, min_length: 0}
  batch_conf: {batch_size: 32}
  everyday_conf:
    mix: {talker: 0.5}
  spec_aug: false
model:
  hidden_dim: 64
  preprocessing: {type: linear}
  backbone: {type: tcn, ds: true, num_layers: 4, kernel_size: 8, dropout: 0.0}
optim: adamw
optim_conf: {lr: 0.008, weight_decay: 0.05}
training_config: {max_epoch: 8, min_steps: 4000, grad_clip: 5, schedule: cosine, num_average: 0}
