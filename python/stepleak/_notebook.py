"""The IPython extension."""

import gc
import uuid
from typing import Any

from . import _command, _shim

_NOT_TRACKED = "This kernel is not tracked. Start Jupyter with: stepleak run -o dump -- jupyter lab"


def _show(command: str, *arguments: str) -> None:
    dump = _shim.dump_directory()
    if dump is None:
        print(_NOT_TRACKED)
    else:
        print(_command.output_of(command, str(dump), *arguments), end="")


def load_ipython_extension(shell: Any) -> None:
    """Add `%stepleak`, which prints the report so far, and `%%stepleak`, which shows what a cell keeps."""

    def stepleak(_line: str, cell: str | None = None) -> None:
        if cell is None:
            _shim.mark("report", holders=True)
            _show("report")
            return
        start, end = (f"cell-{uuid.uuid4().hex[:12]}" for _ in range(2))
        gc.collect()
        _shim.mark(start)
        result = shell.run_cell(cell)
        if result.success:
            gc.collect()
            _shim.mark(end, holders=True)
            _show("diff", f"mark:{start}", f"mark:{end}")

    shell.register_magic_function(stepleak, "line_cell")
    if not _shim.is_tracking():
        print(_NOT_TRACKED)
