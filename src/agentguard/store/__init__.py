"""Run records: each run appends to a journal of its own, which flows into one SQLite file."""

from agentguard.store.reader import RunFilter, Store
from agentguard.store.stored_run import Spend, StoredRun
from agentguard.store.writer import RunWriter

__all__ = ["RunFilter", "RunWriter", "Spend", "Store", "StoredRun"]
