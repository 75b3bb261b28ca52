"""`agentguard demo`, and the scripted loopback provider that it shares with the tests."""
