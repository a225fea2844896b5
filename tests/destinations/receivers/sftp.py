from contextlib import asynccontextmanager

from tests.destinations.receivers.files import conforming
from tests.support.file_servers import file_server


@asynccontextmanager
async def receiver(tmp_path, request):
    with file_server("sftp", tmp_path, request) as remote:
        yield conforming(remote, remote.server.auth["private_key"].splitlines()[2:-1])
