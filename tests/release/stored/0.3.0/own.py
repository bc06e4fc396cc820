LONGEST = 200


def is_brief(text):
    return len(text) <= LONGEST


def brief(case, reply, value):
    """The baseline holds a hash of this function, and of what it uses."""
    return is_brief(f"{reply.text!s:.300}")


def answer(question):
    return "A picture." if isinstance(question, list) else question
