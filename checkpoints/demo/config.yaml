dataset_conf:
  feats_type: fbank
  fbank_conf:
    num_mel_bins: 40
    frame_length: 25
    frame_shift: 10
    dither: 1.0
  resample_conf:
    resample_rate: 16000
  filter_conf:
    max_length: 2048
    min_length: 0
  batch_conf:
    batch_size: 64
  speed_perturb: true
  speed_range:
  - 0.85
  - 1.15
  reverb_prob: 0.15
  noise_prob: 0.4
  snr_db:
  - 5
  - 25
  gain_db:
  - -15
  - 6
  lead_in_prob: 0.2
  spec_aug: true
  spec_aug_conf:
    num_t_mask: 1
    num_f_mask: 1
    max_t: 8
    max_f: 5
model:
  hidden_dim: 64
  preprocessing:
    type: linear
  backbone:
    type: tcn
    ds: true
    num_layers: 4
    kernel_size: 8
    dropout: 0.1
  input_dim: 40
  output_dim: 2
  cmvn:
    cmvn_file: checkpoints/demo/global_cmvn
    norm_var: true
optim: adamw
optim_conf:
  lr: 0.006
  weight_decay: 0.05
training_config:
  max_epoch: 20
  grad_clip: 5
  schedule: cosine
  num_average: 5
