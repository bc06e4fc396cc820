"""Cases from other tools' files. Nothing in them is ever run, and nothing is dropped silently."""
