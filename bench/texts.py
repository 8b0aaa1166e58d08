"""Real English that every Python installation has."""

import re
from pydoc_data.topics import topics


def sentences(count: int) -> list[str]:
    """From all over Python's manual."""
    found = sorted(set(re.findall(r"[A-Z][a-z][A-Za-z ,\-]{60,200}\.", " ".join(" ".join(topics.values()).split()))))
    return found[:: len(found) // count][:count]
