"""Runs the loop detectors over saved transcripts."""

from agentguard.replay.play import Replayed, replay
from agentguard.replay.reading import Transcript, read_transcripts, transcript_from

__all__ = ["Replayed", "Transcript", "read_transcripts", "replay", "transcript_from"]
