"""The only owner of processes, signals and the channel."""
