# The backbone of Table 2: an MDTC of 159,810 parameters, with the settings of wekws's Mobvoi recipe.
dataset_conf:
  feats_type: mfcc
  mfcc_conf: {num_ceps: 80, num_mel_bins: 80, frame_length: 25, frame_shift: 10, dither: 1.0}
  resample_conf: {resample_rate: 16000}
  filter_conf: {max_length: 2048, min_length: 0}
  batch_conf: {batch_size: 100}
  spec_aug: true
  spec_aug_conf: {num_t_mask: 1, num_f_mask: 1, max_t: 20, max_f: 40}
model:
  hidden_dim: 64
  preprocessing: {type: linear}
  backbone: {type: mdtc, num_stack: 4, stack_size: 4, kernel_size: 5, hidden_dim: 64, causal: true}
optim: adam
optim_conf: {lr: 0.001}
training_config: {max_epoch: 100, grad_clip: 5}
