"""Tell whether goldgate runs in CI."""

import os


def in_ci() -> bool:
    """Return True on a CI runner, whose reports are read on other machines."""
    values = [os.environ.get(name, "").lower() for name in ("CI", "TF_BUILD", "JENKINS_URL")]
    return any(value not in ("", "0", "false") for value in values)
