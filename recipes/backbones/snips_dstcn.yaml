# The backbone of Table 1: a DS-TCN of 22,657 parameters, with the settings of wekws's Hey Snips recipe.
dataset_conf:
  feats_type: fbank
  fbank_conf: {num_mel_bins: 40, frame_length: 25, frame_shift: 10, dither: 1.0}
  resample_conf: {resample_rate: 16000}
  filter_conf: {max_length: 2048, min_length: 0}
  batch_conf: {batch_size: 256}
  reverb_prob: 0.2  # As in wekws, these two add nothing unless --reverb and --noise name recordings.
  noise_prob: 0.3
  spec_aug: false
model:
  hidden_dim: 64
  preprocessing: {type: linear}
  backbone: {type: tcn, ds: true, num_layers: 4, kernel_size: 8, dropout: 0.1}
optim: adam
optim_conf: {lr: 0.001, weight_decay: 0.0001}
training_config: {max_epoch: 80, grad_clip: 5}
