"""What a call costs."""

from agentguard.pricing.book import PriceBook
from agentguard.pricing.price import FREE, Price

__all__ = ["FREE", "Price", "PriceBook"]
