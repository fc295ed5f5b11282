# Table 1's variants on the bundled checkpoint and a few minutes of synthetic speech.
name: demo
checkpoint: ../checkpoints/demo/final.pt
keywords: {<COMPUTER>: 0, <JARVIS>: 1}
seeds: [1, 2]
training: {epochs: 100, batch_size: 64}
fa_target: 20
note: >-
  The speech is synthetic, and the backbone was trained on the same three voices.
  This table shows that the pipeline runs; it says nothing about real speakers.
