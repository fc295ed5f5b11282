# Table 1's variants on the bundled checkpoint. `wakeheads demo` adds noise or a second talker to the bundled speech,
# and many keywords then stay under the paper's gate of 0.1, where no head would see them.
name: demo
checkpoint: ../checkpoints/demo/final.pt
keywords: {<COMPUTER>: 0, <JARVIS>: 1}
seeds: [1, 2]
pre_thresh: 0.001
training: {epochs: 100, batch_size: 64}
fa_target: 20
note: >-
  the speech is synthetic, in three voices that the backbone has heard.
  This shows the idea; it says nothing about real speakers.
