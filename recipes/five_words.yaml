# Table 1's grid on the recorded-speech benchmark of docs/results.md: 200 heads.
name: five_words
checkpoint: ../../shared/golden/models/five_words/model.pt
keywords: {<ALEXA>: 0, <COMPUTER>: 1, <JARVIS>: 2, <SNOWBOY>: 3, <HAPPY>: 4}
variants: [anchor, v1, v2, v2.5, v3]
losses: [hinge, ce]
seeds: [1, 2, 3, 4]
context: 15
pre_thresh: 0.1
min_duration: 50
training: {epochs: 300, lr: 0.001, weight_decay: 0.0001, select: last}
fa_target: 1.0
