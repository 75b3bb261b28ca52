"""`one_call.py [KEY]`: one quick call to wherever the environment says, with no default host."""

import json
import os
import sys
import urllib.error
import urllib.request

base = os.environ.get("OPENAI_BASE_URL") or os.environ["OPENAI_API_BASE"]
key = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("OPENAI_API_KEY", "dummy")
body = {"model": "gpt-6.2-sol", "messages": [{"role": "user", "content": os.urandom(8).hex()}]}
headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
request = urllib.request.Request(f"{base}/chat/completions", json.dumps(body).encode(), headers)
try:
    print(urllib.request.urlopen(request).status, flush=True)
except urllib.error.HTTPError as error:
    print(error.code, flush=True)
