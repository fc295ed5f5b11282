# Table 2: Mobvoi, MDTC, 48 heads, four cleaning levels.
name: mobvoi
checkpoint: mobvoi_mdtc_avg30.pt
keywords: {<HI_XIAOWEN>: 0, <NIHAO_WENWEN>: 1}
variants: [v1, v2, v2.5, v3]
losses: [hinge, ce]
seeds: [1, 2, 3]
context: 15
pre_thresh: 0.1
min_duration: 50
training: {epochs: 300, lr: 0.001, weight_decay: 0.001, select: last}
fa_target: 0.5
audit_lists: ../audit_lists
