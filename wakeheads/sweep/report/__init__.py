"""What a sweep hands over: tables, records, DET plots and a page. Nothing here imports the rest of `sweep/`."""
