"""login.py PORT: a login handler behind Starlette, with its default settings."""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route


async def login(_request):
    return Response(status_code=202)


app = Starlette(routes=[Route("/auth/login", login, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
