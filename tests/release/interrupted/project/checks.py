def short(case, reply, value):
    return len(reply.text) <= value
