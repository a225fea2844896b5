"""OpenStack Swift with its S3 API, all in one process. Run by the system's Python, which has Debian's python3-swift.

Usage: swift_server.py FOLDER PORT SECRET. The access key is "test:user". Objects are kept in memory.
"""

import logging
import sys
from pathlib import Path

import eventlet
import eventlet.wsgi
from swift.account.server import AccountController
from swift.common import utils
from swift.common.middleware import copy, listing_formats, slo, tempauth
from swift.common.middleware.s3api import s3api
from swift.common.ring import RingBuilder
from swift.common.wsgi import SwiftHttpProtocol
from swift.container.server import ContainerController
from swift.obj.mem_server import ObjectController
from swift.proxy.server import Application


class EmptyCache:
    """In place of memcached, which Swift insists on asking first."""

    def _miss(self, *arguments, **options):
        return None

    get = set = delete = _miss


def serve(listener, application):
    environ = {"swift.cache": EmptyCache()}
    eventlet.wsgi.server(listener, application, environ=environ, log_output=False, protocol=SwiftHttpProtocol)


def main(folder, port, secret):
    utils.HASH_PATH_SUFFIX = b"test"
    utils.ThreadSafeSysLogHandler = lambda **options: logging.StreamHandler()  # not to the machine's syslog
    utils.eventlet_monkey_patch()
    settings = {"swift_dir": folder, "devices": folder, "mount_check": "false", "log_level": "ERROR"}
    (Path(folder) / "disk").mkdir(exist_ok=True)
    for kind, part in {
        "account": AccountController,
        "container": ContainerController,
        "object": ObjectController,
    }.items():
        listener = eventlet.listen(("127.0.0.1", 0))
        ring = RingBuilder(2, 1, 1)
        place = {"ip": "127.0.0.1", "port": listener.getsockname()[1], "device": "disk"}
        ring.add_dev({"id": 0, "region": 1, "zone": 1, "weight": 1, **place})
        ring.rebalance()
        ring.get_ring().save(f"{folder}/{kind}.ring.gz")
        eventlet.spawn(serve, listener, part(settings))
    application = Application(settings | {"account_autocreate": "true", "conn_timeout": "10"})
    for layer in (slo, copy, tempauth, s3api, listing_formats):
        application = layer.filter_factory(settings | {"user_test_user": f"{secret} .admin"})(application)
    listener = eventlet.listen(("127.0.0.1", int(port)))
    print("Listening", flush=True)
    serve(listener, application)


if __name__ == "__main__":
    main(*sys.argv[1:])
