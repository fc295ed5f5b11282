# Table 1: Hey Snips, DS-TCN, 40 heads.
name: snips
checkpoint: snips_dstcn_avg30.pt
keywords: {<HEY_SNIPS>: 0}
variants: [anchor, v1, v2, v2.5, v3]
losses: [hinge, ce]
seeds: [1, 2, 3, 4]
context: 15
pre_thresh: 0.1
min_duration: 50
training: {epochs: 300, lr: 0.001, weight_decay: 0.0001, select: last}
fa_target: 1.0
