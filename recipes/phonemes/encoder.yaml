# Phonemes on the bundled encoder, for --checkpoint encoder. The front end is the encoder's.
dataset_conf:
  feats_type: fbank
  fbank_conf: {num_mel_bins: 48, frame_length: 25, frame_shift: 10, dither: 0.0}
  context_expansion: true
  context_expansion_conf: {left: 5, right: 0}
  frame_skip: 4
  batch_conf: {batch_size: 8}
  speed_perturb: true
  speed_range: [0.88, 1.12]
  spec_aug: false
model:
  hidden_dim: 192
  backbone: {type: layer_file}
optim: adamw
optim_conf: {lr: 0.002, weight_decay: 0.0}
# A block is three layers, and two more follow the last. So the last two blocks learn.
training_config: {criterion: gtc, max_epoch: 2, grad_clip: 50, schedule: cosine, num_average: 0, trained_layers: 8}
