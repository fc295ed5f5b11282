# A short run of each other family, only to show that it learns.
classifiers: [bc-resnet-1, gru-attention, kwt-1]
trainings: [warped]
plan: {max_epoch: 2, batch_size: 32, optim: adamw, lr: 0.002, weight_decay: 0.05, schedule: cosine}
