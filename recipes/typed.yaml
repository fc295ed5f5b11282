# For a backbone of typed keywords: pass --checkpoint.
name: typed
variants: [v3]
losses: [ce]
fit: true
