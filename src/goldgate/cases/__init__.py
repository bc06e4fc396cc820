"""Golden sets: files and folders in, validated cases out."""
