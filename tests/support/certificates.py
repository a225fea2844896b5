"""A private certificate authority, for servers that speak TLS."""

import ssl

import trustme


class Authority:
    """`ca_file` is what an operator would add."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._ca = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.ca_file)

    def server_file(self, *names):
        """A PEM file with a server's key and certificate, by default for loopback."""
        certificate = self._ca.issue_cert(*(names or ("localhost", "127.0.0.1")))
        path = self._folder / f"server-{len(list(self._folder.iterdir()))}.pem"
        certificate.private_key_and_cert_chain_pem.write_to_path(path)
        return path

    def server_context(self, *names):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.server_file(*names))
        return context
