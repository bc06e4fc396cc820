"""Reading and writing text, JSON and YAML, with errors that name the file and the line."""
