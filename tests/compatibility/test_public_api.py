from tests.compatibility import surface


def test_names_and_signatures_are_as_pinned():
    """Only additions may be pinned anew: no released name, argument or flag may go or move."""
    assert list(surface.lines()) == surface.PINS.read_text().splitlines()
