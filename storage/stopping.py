"""How a long copy or listing hears that its caller wants it to stop."""


class Stopped(Exception):
    """The caller asked to stop."""


def never() -> bool:
    return False
