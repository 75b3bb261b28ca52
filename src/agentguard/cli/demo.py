"""`agentguard demo`."""


def demo_command() -> None:
    """Watch a runaway agent get stopped. Needs no key and no network."""
    from agentguard.demo.show import show

    show()
