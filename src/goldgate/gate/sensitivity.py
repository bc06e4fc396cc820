def sensitivity(gate):
    return None
