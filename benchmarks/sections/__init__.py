"""One module for each section. Its `measure(page)` prints tables and judges targets."""
