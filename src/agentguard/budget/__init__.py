"""Reserve and settle: how much a call may cost, and how much it is allowed."""
