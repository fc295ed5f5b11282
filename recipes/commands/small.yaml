# The three methods and the control for TC-ResNet8, sized for a CPU and a few hours of audio.
classifiers: [tc-resnet8]
trainings: [baseline, warped, concatenated, control]
seeds: [1, 2, 3, 4, 5]
plan: {max_epoch: 15, batch_size: 64, optim: adamw, lr: 0.005, weight_decay: 0.05, schedule: cosine}
