"""Our files and wekws's: text, score files, pools and tables, written whole or not at all."""
