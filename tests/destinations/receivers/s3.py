from contextlib import asynccontextmanager

from tests.destinations.receivers.files import conforming
from tests.support.file_servers import file_server
from tests.support.s3 import SECRET


@asynccontextmanager
async def receiver(tmp_path, request):
    with file_server("s3", tmp_path, request) as remote:
        yield conforming(remote, [SECRET])
