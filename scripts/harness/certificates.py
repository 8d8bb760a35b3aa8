"""A throwaway certificate authority, made with the `openssl` command."""

import subprocess
from pathlib import Path


def _openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


class Authority:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.certificate, self._key = self._make("authority", "/CN=Test authority")

    def _make(self, name: str, subject: str, *options: str | Path, key: str = "ec") -> tuple[Path, Path]:
        certificate, private = self.directory / f"{name}.crt", self.directory / f"{name}.key"
        curve = ["-pkeyopt", "ec_paramgen_curve:P-256"] if key == "ec" else []
        request = ["req", "-x509", "-days", "2", "-newkey", key, *curve, "-noenc", "-subj", subject]
        _openssl(*request, "-keyout", private, "-out", certificate, *options)
        return certificate, private

    def issue(self, name: str, subject: str, key: str = "ec", password: str = "", names: str = "IP:127.0.0.1") -> Path:
        """One PEM file with a key and its certificate, which is good for `names`."""
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
        certificate, private = self._make(
            name, subject, "-CA", self.certificate, "-CAkey", self._key, *extensions, key=key
        )
        store = self.directory / f"{name}.pem"
        protection = ["-passout", f"pass:{password}"] if password else ["-nocrypt"]
        _openssl("pkcs8", "-topk8", "-in", private, "-out", store, *protection)
        store.write_text(store.read_text() + certificate.read_text())
        return store
