# Harmony's backend in FastAPI, behind a proxy that asks `serve` about each request.

import os
from typing import Literal

import httpx
from fastapi import Body, FastAPI, Request, Response

app, COOKIE, TOKEN = FastAPI(), "__Host-harmony-device", os.environ["HARMONY_BFF_VISITOR_API_TOKEN"]
api = httpx.AsyncClient(base_url=os.getenv("API", "http://127.0.0.1:8788"), trust_env=False)


async def call(request, verb, **body):
    sent = {"authorization": f"Bearer {TOKEN}", "accept-language": request.headers.get("accept-language", "").encode()}
    answer = await api.post(f"/v1/{verb}", json=body, headers=sent)
    # Without a proof key there are no device tokens, and a login must still succeed.
    return {} if answer.json().get("code") == "no_key" else answer.raise_for_status().json()


@app.exception_handler(httpx.HTTPStatusError)
async def refused(request, error):
    # A refusal is worded for the visitor. Any other answer is our mistake, and becomes a 500.
    if (answer := error.response).json()["code"] not in ("rate_limited", "over_capacity", "store_unavailable"):
        raise error
    return Response(answer.content, answer.status_code, {k: v for k, v in answer.headers.items() if k != "date"})


@app.post("/auth/login")
async def login(request: Request, response: Response, email: str = Body(max_length=254), password: str = Body("")):
    paid = await call(request, "charge", budget="login-email", subject={"email": email}, device=request.cookies.get(COOKIE))
    # Check the password here. This example has one user.
    if (email, password) != ("ada@example.org", "correct horse"):
        return Response(status_code=401)
    # Only failures count, for the email and for the address.
    for receipt in filter(None, [paid["receipt"], request.headers.get("x-harmony-visitor-receipt")]):
        await call(request, "refund", receipt=receipt)
    # The cookie makes this browser a known device, which strangers cannot lock out.
    if device := (await call(request, "device", email=email)).get("device"):
        response.set_cookie(COOKIE, device, max_age=180 * 86400, secure=True, httponly=True, samesite="lax")


# These have a budget per address alone, which was paid before the handler ran.
@app.post("/auth/totp/confirm")
@app.post("/auth/totp/verify")
async def totp(): ...


@app.post("/{form}-requests")
async def submit(request: Request, form: Literal["contact", "booking"], email: str = Body(embed=True, max_length=254)):
    await call(request, "charge", budget=f"{form}-email", subject={"email": email})
