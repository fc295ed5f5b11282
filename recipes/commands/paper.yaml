# The paper's grid on the 35 words of Speech Commands v0.02, with the control added. It needs a GPU.
# The paper's training settings are not known: these are assumed (docs/warping.md).
words: [backward, bed, bird, cat, dog, down, eight, five, follow, forward, four, go, happy, house, learn, left, marvin,
  nine, "no", "off", "on", one, right, seven, sheila, six, stop, three, tree, two, up, visual, wow, "yes", zero]
classifiers: [tc-resnet8, gru-attention, kwt-3, bc-resnet-8]
trainings: [baseline, warped, concatenated, control]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
plan: {max_epoch: 100, batch_size: 256, optim: adamw, lr: 0.001, weight_decay: 0.1, schedule: cosine}
label_smoothing: 0.1
warp: htk
