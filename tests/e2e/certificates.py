"""Certificates and passwords for secured servers, in files that only their owner can read."""

from harness import ROOT, run

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
MANUAL = (ROOT / "docs/security.md").read_text()


def private_file(path, text):
    path.touch(0o600)
    path.write_text(text, newline="")
    return path


class Certificate:
    """`pem` holds its chain, short of the root. It is a CA unless it has `names`."""

    def __init__(self, folder, name, issuer=None, names=None):
        self.folder = folder
        self.pem, self.key = folder / f"{name}.pem", folder / f"{name}.key"
        self.is_root = issuer is None
        run(
            *("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-days", "2"),
            *("-keyout", self.key, "-out", self.pem),
            *(("-CA", issuer.pem, "-CAkey", issuer.key) if issuer else ()),
            *("-addext", f"basicConstraints=critical,CA:{'FALSE' if names else 'TRUE'}"),
            *(("-addext", f"subjectAltName={names}") if names else ()),
        )
        if issuer and not issuer.is_root:
            self.pem.write_text(self.pem.read_text() + issuer.pem.read_text())
        self.pem.chmod(0o600)
        self.key.chmod(0o600)

    def issue(self, name, names="DNS:client.test"):
        return Certificate(self.folder, name, self, names)

    def bundle(self):
        """The key and the chain in one file."""
        text = self.key.read_text() + self.pem.read_text()
        return private_file(self.pem.with_suffix(".both"), text)

    def secret(self):
        """A line of the key, to look for where it must not be."""
        return self.key.read_text().split("\n")[2]
