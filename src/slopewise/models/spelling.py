"""Tell a misspelt column from a parameter. Any name that is no column is fitted, so a slip would pass for a model."""

from slopewise.models.printing import quote

_LEAST_LETTERS = 4  # most shorter names are one edit from each other


def intended(name: str, column: str) -> list[str]:
    """What to type if `name` is a slip for `column`: the column, or its product with a letter. Empty if it is none."""
    products = []
    if name[1:] == column and name[0].isalpha():
        products.append(f"{name[0]}*{quote(column)}")
    elif name[:-1] == column and name[-1].isalpha():
        products.append(f"{name[-1]}*{quote(column)}")
    return [quote(column), *products] if _misspelt(name.casefold(), column.casefold()) else products


def _misspelt(name: str, column: str) -> bool:
    numbered = name[:-1] == column and name[-1].isdigit()  # as mass0 is the customary name of a reference mass
    return max(len(name), len(column)) >= _LEAST_LETTERS and not numbered and _one_edit_apart(name, column)


def _one_edit_apart(a: str, b: str) -> bool:
    """Whether the Damerau-Levenshtein distance is 1: a character added, dropped or changed, or two transposed."""
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    while a and b and a[-1] == b[-1]:
        a, b = a[:-1], b[:-1]
    return max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1])
