# Table 1's grid for your own backbone: pass --checkpoint. The keywords are its dictionary's.
name: custom
