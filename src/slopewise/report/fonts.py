"""Find fonts for letters that Matplotlib's own lacks.

Matplotlib falls back along a list of families, and holds every file in the list open. So it is given only those that
are needed: a few hundred installed fonts would pass the limit on open files.
"""

from functools import lru_cache

from matplotlib import font_manager, rcParams


def families_for(text: str) -> list[str]:
    """The usual families, then installed ones that have the rest of `text`."""
    usual = list(rcParams["font.family"])
    return usual if text.isascii() else usual + list(_fallbacks("".join(sorted(set(text)))))


@lru_cache(maxsize=64)
def _fallbacks(letters: str) -> tuple[str, ...]:
    lacking = set(map(ord, letters)) - _letters_of(font_manager.findfont(font_manager.FontProperties()))
    found = []
    for entry in font_manager.fontManager.ttflist:
        if not lacking:
            break
        regular = entry.style == "normal" and entry.weight in (400, "normal") and "Last Resort" not in entry.name
        if regular and not lacking.isdisjoint(has := _letters_of(entry.fname)):
            found.append(entry.name)
            lacking -= has
    return tuple(found)


def _letters_of(path: str) -> set[int]:
    try:
        return set(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # a font that has been removed, or that FreeType cannot open
        return set()
