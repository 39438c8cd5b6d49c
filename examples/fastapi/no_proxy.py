"""The same application with no proxy in front: it asks `serve` about each request itself.

Run uvicorn with --no-proxy-headers, so that `request.client` is whoever connected.
"""

import os

import httpx
from fastapi import Response

from app import app

serve = httpx.AsyncClient(base_url=os.getenv("SERVE", "http://127.0.0.1:8787"), trust_env=False)


@app.middleware("http")
async def check(request, call_next):
    sent = request.scope["headers"]
    described = [line for line in sent if line[0] in (b"x-harmony-bff-visitor", b"accept-language")] + [
        ("x-forwarded-for", request.client.host),
        ("x-forwarded-method", request.method),
        ("x-forwarded-uri", request.scope["raw_path"]),
    ]
    verdict = await serve.get("/check", headers=described)
    if verdict.status_code != 200:
        return Response(verdict.content, verdict.status_code, {k: v for k, v in verdict.headers.items() if k != "date"})
    # As a proxy would: the verdict's headers replace the proof and the visitor's own copies.
    sent[:] = [line for line in sent if not line[0].startswith(b"x-harmony-")]
    sent += [line for line in verdict.headers.raw if line[0].startswith(b"x-harmony-")]
    response = await call_next(request)
    if response.status_code != 429:
        response.headers.update({k: v for k, v in verdict.headers.items() if k.startswith("ratelimit")})
    return response
