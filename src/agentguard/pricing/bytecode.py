"""Compiling the table of genai-prices takes 80 MB, which is too much to repeat on every run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import cache_from_source
from pathlib import Path


@contextmanager
def bytecode_kept(source: Path) -> Iterator[None]:
    """If Python has no bytecode for `source` and would save none, use the user's cache folder."""
    before = sys.pycache_prefix, sys.dont_write_bytecode
    would_save = not sys.dont_write_bytecode and os.access(source.parent, os.W_OK)
    if not would_save and not os.path.exists(cache_from_source(source)):
        from platformdirs import user_cache_dir

        sys.pycache_prefix = user_cache_dir("agentguard", appauthor=False)
        sys.dont_write_bytecode = False
    try:
        yield
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = before
