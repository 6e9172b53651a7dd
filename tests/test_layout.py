"""The package keeps the layout that docs/contributing.md describes."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_one_way():
    # In a process of its own, since import-linter switches off every logger.
    script = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout.decode()


def test_no_two_public_classes_share_a_name():
    modules = [ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.glob("metaid/**/*.py")]
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
