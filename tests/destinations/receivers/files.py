"""What the receivers for SFTP and S3 share."""

from tests.destinations.receivers import Conforming, copy_from_events, event_in


def conforming(remote, secrets):
    return Conforming(
        remote.port,
        remote.fields,
        secrets,
        lambda: copy_from_events(sorted(map(event_in, remote.files().values()), key=lambda event: event[1:])),
        lambda: b"".join(remote.files().values()),
    )
