"""What the stand-ins for KoboToolbox and ODK Central share: a server on loopback, whose requests a test can spoil."""

import inspect

from aiohttp import web


class StandIn:
    """`interfere` sees each request first, and may return a reply in place of the usual one."""

    def __init__(self):
        self.interfere = lambda request: None
        self.requests = []

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.requests.append(request.path_qs)
        reply = self.interfere(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        return await self.answer(request) if reply is None else reply


class Bucket(StandIn):
    """Another host, to which a tool redirects for a file. It notes what each request is authorized with."""

    def __init__(self):
        super().__init__()
        self.files, self.authorizations = {}, []

    def keep(self, content):
        self.files[path := f"/{len(self.files)}"] = content
        return web.Response(status=307, headers={"Location": f"{self.origin}{path}?signature=a%2Fb"})

    async def answer(self, request):
        self.authorizations.append(request.headers.get("Authorization"))
        is_signed = request.raw_path.endswith("?signature=a%2Fb")
        return web.Response(body=self.files[request.path]) if is_signed else web.Response(status=403)
