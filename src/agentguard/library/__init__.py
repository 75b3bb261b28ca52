"""Budgets and loop detection inside the user's own process."""
