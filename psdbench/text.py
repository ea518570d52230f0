"""Showing users' text."""


def printable(text: str) -> str:
    """Text that stays on one line and cannot steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
