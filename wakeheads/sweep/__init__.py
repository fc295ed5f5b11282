"""The sweep engine: a recipe and lists in, tables out."""
