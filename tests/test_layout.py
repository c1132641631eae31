"""A package uses another only through its declared interface."""

import ast

from tests import parts

PACKAGE = parts.ROOT / "keras_ssl"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("keras_ssl."):
            yield from (f"{node.module}.{alias.name}".split(".")[1:] for alias in node.names)


def test_no_package_imports_the_underscore_names_of_another():
    found = [
        (path.relative_to(PACKAGE), name)
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
    ]
    assert len(found) > 500
    assert not [
        f"{path}: {'.'.join(name)}"
        for path, name in found
        if name[0] != path.parts[0] and any(x[0] == "_" and x[1] != "_" for x in name[1:])
    ]
