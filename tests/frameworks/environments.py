"""Each framework in an environment of its own, with nothing to reach but loopback."""

from pathlib import Path

from support import build_environment

AGENTS = Path(__file__).parent / "agents"

REQUIREMENTS = {
    "openai-agents": ["openai-agents==0.30.0"],
    "pydantic-ai": ["pydantic-ai-slim[openai,anthropic,google]==2.85.0"],
    "langgraph": ["langgraph==1.3.6", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3"],
    "smolagents": ["smolagents[openai]==1.26.0"],
    "crewai": ["crewai==1.15.56"],
    "litellm": ["litellm==1.116.0"],
    # Guarded or not, it fails with LiteLLM 1.116, which no longer imports `cost_calculator`.
    "mini-swe-agent": ["mini-swe-agent==2.4.6", "litellm==1.105.0"],
    "other-clients": [
        "aiobotocore==3.11.0",
        "ollama==0.6.5",
        "websocket-client==1.9.2",
        "xai-sdk==1.21.0",
    ],
}

# No telemetry, tracing, update checks, price downloads or search for cloud credentials.
OFFLINE = {
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_ACCESS_KEY_ID": "dummy-access-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def python_with(framework):
    return build_environment(framework, REQUIREMENTS[framework])


def agent_on(framework, *arguments):
    script = AGENTS / f"on_{framework.replace('-', '_')}.py"
    return [python_with(framework), script, *arguments]
