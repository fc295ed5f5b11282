# A causal DS-TCN phoneme recogniser of 59,000 parameters, sized for a CPU and a few hours of speech.
dataset_conf:
  feats_type: fbank
  fbank_conf: {num_mel_bins: 40, frame_length: 25, frame_shift: 10, dither: 1.0}
  batch_conf: {batch_size: 8}
  speed_perturb: true
  speed_range: [0.88, 1.12]
  noise_prob: 0.2
  snr_db: [10, 30]
  gain_db: [-12, 6]
  spec_aug: false
model:
  hidden_dim: 96
  preprocessing: {type: linear}
  backbone: {type: tcn, ds: true, num_layers: 5, kernel_size: 5, dropout: 0.0}
optim: adamw
optim_conf: {lr: 0.01, weight_decay: 0.05}
training_config: {criterion: gtc, max_epoch: 16, grad_clip: 50, schedule: cosine, num_average: 1}
