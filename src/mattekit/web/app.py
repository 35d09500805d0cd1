"""The ASGI application: the page, the API and its reference."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles

from mattekit.matting.matter import Matter
from mattekit.web.access import Access
from mattekit.web.endpoints import create_endpoints
from mattekit.web.limits import Limits
from mattekit.web.openapi import RESPONSES, create_request_schema, render_reference
from mattekit.web.request_queue import NOTICE_HEADER, WARNING_HEADER, RequestQueue
from mattekit.web.security import SecurityMiddleware, check_token

_STATIC_DIRECTORY = Path(__file__).parent / "static"


def create_app(
    matter: Matter | None = None, limits: Limits | None = None, access: Access | None = None
) -> FastAPI:
    """Returns the application.

    Args:
        matter: The models. A request may name another subject or quality.
        limits: The bounds on requests.
        access: Who may call the API. The page itself needs no token.
    """
    matter, limits, access = matter or Matter(), limits or Limits(), access or Access()
    app = FastAPI(
        title="mattekit",
        version=version("mattekit"),
        description=f"An upload may have {limits.megabytes:g} MB, and each image in it "
        f"{limits.megapixels:g} megapixels. Nothing is stored.",
        docs_url=None,
        redoc_url=None,
    )
    config = matter.pipeline.config
    api = _create_api_router(access.token)
    queue = RequestQueue(limits)
    for name, endpoint in create_endpoints(matter.pipeline).items():
        api.post(
            f"/{name}",
            summary=endpoint.summary,
            operation_id=name,
            response_class=Response,
            responses=RESPONSES,
            openapi_extra=create_request_schema(endpoint.fields),
        )(queue.create_handler(endpoint))

    @api.get("/settings", summary="The server's limits and defaults, as JSON")
    async def get_settings() -> dict[str, float | str]:
        sizes = {"megabytes": limits.megabytes, "megapixels": limits.megapixels}
        return {**sizes, "subject": config.subject, "quality": config.quality}

    app.include_router(api)

    @app.get("/health", summary="Answers 200 while the server runs, with no token")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    app.add_route("/", lambda _: FileResponse(_STATIC_DIRECTORY / "index.html"))
    app.add_route("/docs", lambda _: HTMLResponse(render_reference(app.openapi())))
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            expose_headers=("content-disposition", "retry-after", NOTICE_HEADER, WARNING_HEADER),
        )
    app.add_middleware(SecurityMiddleware, access=access)
    return app


def _create_api_router(token: str | None) -> APIRouter:
    """Its routes check `token`, if there is one, before they read the upload."""
    if token is None:
        return APIRouter(prefix="/api")
    bearer = Depends(HTTPBearer(auto_error=False))

    async def check_credentials(
        credentials: Annotated[HTTPAuthorizationCredentials | None, bearer],
    ) -> None:
        check_token(credentials.credentials if credentials else None, token)

    return APIRouter(prefix="/api", dependencies=[Depends(check_credentials)])
