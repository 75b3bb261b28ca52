"""Loop detection: steps rebuilt from model traffic, and the detectors that judge them."""

from agentguard.detectors.exact import ExactRepeatDetector
from agentguard.detectors.oscillation import OscillationDetector
from agentguard.detectors.progress import NoProgressDetector
from agentguard.detectors.similarity import SemanticSimilarityDetector
from agentguard.detectors.step import Action, Detector, Pattern, Step
from agentguard.detectors.velocity import CostVelocityDetector
from agentguard.detectors.watch import LoopWatch

__all__ = [
    "Action",
    "CostVelocityDetector",
    "Detector",
    "ExactRepeatDetector",
    "LoopWatch",
    "NoProgressDetector",
    "OscillationDetector",
    "Pattern",
    "SemanticSimilarityDetector",
    "Step",
]
