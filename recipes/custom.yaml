# Table 1's grid and the fitted head for your own backbone: pass --checkpoint. The keywords are its dictionary's.
name: custom
fit: true
