"""A CUDA toolkit for stock TVM, which looks for its headers under one `CUDA_PATH`."""

from pathlib import Path

from isotune_runner.build import nvrtc


def toolkit(folder: Path) -> Path:
    """Of links to the headers that isotune uses."""
    (include := folder / "toolkit" / "include").mkdir(parents=True, exist_ok=True)
    for headers in dict.fromkeys(nvrtc.header_folders()):
        for each in headers.iterdir():
            if not (include / each.name).exists():
                (include / each.name).symlink_to(each)
    return include.parent
