"""SASL/OAUTHBEARER with a real issuer: Java, librdkafka and Skidway's commands, as keys rotate and tokens expire."""

import json
import os
import socket
import struct
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

from harness.broker import BINARY, PATIENCE, read_line, running_broker, scratch_directory, tied_to_us, wait_for
from harness.certificates import Authority
from harness.drivers import LIBRARY_PATHS, SOURCES, Access, Driver, Refused, record
from tools import run

PACKAGE = "org.apache.kafka.common.security.oauthbearer"
PREFIX = "listener.name.sasl_plaintext.oauthbearer"
PROTOCOL = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}


class Issuer:
    def __init__(self, store=None):
        command = ["node", str(SOURCES / "kafkajs" / "issuer.js"), *([str(store)] if store else [])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(tied_to_us(command), env=os.environ | LIBRARY_PATHS, **pipes)
        self.url = f"{'https' if store else 'http'}://127.0.0.1:{int(read_line(self.process))}"

    def change(self, **changes):
        """Gives every token so far."""
        print(json.dumps(changes), file=self.process.stdin, flush=True)
        return json.loads(read_line(self.process))

    def close(self):
        self.process.kill()
        self.process.wait()

    def settings(self, options=""):
        return {
            "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{PREFIX}.sasl.jaas.config": f"{PACKAGE}.OAuthBearerLoginModule required {options};",
            f"{PREFIX}.sasl.server.callback.handler.class": f"{PACKAGE}.OAuthBearerValidatorCallbackHandler",
            f"{PREFIX}.sasl.oauthbearer.jwks.endpoint.url": f"{self.url}/jwks",
            "sasl.oauthbearer.expected.audience": "skidway",
            "sasl.oauthbearer.expected.issuer": "https://issuer.test",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:shop",
        }

    def properties(self, user="shop", options=""):
        common = PROTOCOL | {"sasl.oauthbearer.token.endpoint.url": f"{self.url}/token"}
        account = f'clientId="{user}" clientSecret="word" {options}'
        java = {
            "sasl.login.callback.handler.class": f"{PACKAGE}.OAuthBearerLoginCallbackHandler",
            "sasl.jaas.config": f"{PACKAGE}.OAuthBearerLoginModule required {account};",
        }
        librdkafka = {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": user,
            "sasl.oauthbearer.client.secret": "word",
        }
        return {"java": common | java, "librdkafka": common | librdkafka}


@contextmanager
def broker_of(issuer, options=""):
    with running_broker(issuer.settings(options)) as broker:
        yield broker
        broker.terminate()
        log = broker.log_path.read_text()
        assert not [part for token in issuer.change() for part in token.split(".")[1:] if part in log]


def skidway(broker, properties, *arguments, status=0):
    flags = [f"--command-property={key}={value}" for key, value in properties.items()]
    done = run([str(BINARY), *arguments, "--bootstrap-server", broker.address, *flags], status=status)
    return done.stdout + done.stderr


def await_log(broker, words):
    wait_for(f"the log has {words!r}", lambda: words in broker.log_path.read_text())


@pytest.mark.parametrize("client", ["java", "librdkafka"])
def test_a_client_logs_in_as_its_tokens_subject_and_outlives_the_token(client, monkeypatch, name):
    with closing(Issuer()) as issuer, broker_of(issuer) as broker:
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}/token")
        with closing(Driver(client)) as driver:
            shop, guest = (Access(broker.address, issuer.properties(user)) for user in ("shop", "guest"))
            with pytest.raises(Refused, match=r"(?i)authoriz"):
                driver.call(guest, "create_topic", topic=name, partitions=1, configs={})
            await_log(broker, "User:guest")

            skidway(broker, shop.security[client], "topics", "--create", "--topic", name)
            before = len(issuer.change(seconds=3, algorithm="RS256"))
            count, end = 0, time.monotonic() + 4
            while time.monotonic() < end or len(issuer.change()) < before + 2:
                assert driver.produce(shop, name, [record("more")]) == [count]
                count += 1
                time.sleep(0.1)


def test_a_session_is_renewed_on_its_connection_and_ends_with_its_token():
    def ask(key, version, body=b""):
        """The answer's body, or nothing if the connection is closed."""
        request = struct.pack(">hhih", key, version, 0, -1) + body
        link.sendall(struct.pack(">i", len(request)) + request)
        return answers.read(int.from_bytes(answers.read(4)))[4:]

    def log_in(seconds):
        issuer.change(seconds=seconds)
        skidway(broker, issuer.properties()["java"], "topics", "--list")
        message = f"n,,\x01auth=Bearer {issuer.change()[-1]}\x01\x01".encode()
        assert ask(17, 1, b"\0\x0bOAUTHBEARER")[:2] == b"\0\0"
        answer = ask(36, 1, struct.pack(">i", len(message)) + message)
        assert answer[:2] == b"\0\0"
        return int.from_bytes(answer[-8:]) / 1000

    with closing(Issuer()) as issuer, broker_of(issuer) as broker:
        host, port = broker.address.split(":")
        with socket.create_connection((host, int(port)), PATIENCE) as link, link.makefile("rb") as answers:
            assert 3500 < log_in(3600) <= 3600
            assert ask(18, 0)
            # Only the 30 seconds of allowed skew can add to it.
            assert 0 < log_in(3) <= 30
            wait_for("the connection is closed", lambda: not ask(18, 0), 0.1)
        await_log(broker, "its token's life")


def test_java_is_refused_with_its_default_unsigned_one(driver_of):
    unsigned = {"sasl.jaas.config": f'{PACKAGE}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="shop";'}
    with closing(Issuer()) as issuer, broker_of(issuer) as broker:
        with pytest.raises(Refused, match="invalid credentials"):
            driver_of("java").call(Access(broker.address, {"java": PROTOCOL | unsigned}), "list_topics")
        await_log(broker, "not a JSON Web Token with a signature")


def test_the_commands_log_in_over_https_while_keys_rotate_and_the_issuer_is_down():
    with scratch_directory() as directory:
        authority = Authority(directory)
        trust = f'ssl.truststore.location="{authority.certificate}"'
        with closing(Issuer(authority.issue("issuer", "/CN=issuer"))) as issuer:
            issuer.change(down=True)
            properties = issuer.properties(options=trust)["java"]
            with broker_of(issuer, trust) as broker:
                assert "closed the connection" in skidway(broker, properties, "topics", "--list", status=1)
                await_log(broker, "keys cannot be read")
                assert "cannot get a token" in skidway(
                    broker, issuer.properties()["java"], "topics", "--list", status=1
                )

                issuer.change(down=False)
                skidway(broker, properties, "topics", "--create", "--topic", "orders")
                token = directory / "token"
                token.write_text(issuer.change()[-1] + "\r\n")
                saved = PROTOCOL | {"sasl.oauthbearer.token.endpoint.url": f"file:{token}"}
                assert "orders" in skidway(broker, saved, "topics", "--list")
                for algorithm in ("PS256", "ES384"):
                    issuer.change(algorithm=algorithm)
                    assert "orders" in skidway(broker, properties, "topics", "--list")
                assert "refused the token" in skidway(broker, saved, "topics", "--list", status=1)

                overrides = [f"--override={key}={value}" for key, value in issuer.settings(trust).items()]
                # It stops at the cores that do not exist, before it would measure the disk.
                doctor = [str(BINARY), "doctor", "--data-dir", str(directory / "data"), "--cores", "4000", *overrides]
                assert "by 1 of the issuer's keys" in run(doctor, status=1).stdout

                issuer.change(down=True)
                assert "503" in run(doctor, status=1).stdout
                skidway(broker, properties, "bench", "latency", "--rate", "50", "--warmup", "0", "--duration", "200ms")
                issuer.change(claims={"aud": "web"})
                assert "refused the token" in skidway(broker, properties, "topics", "--list", status=1)
                await_log(broker, "sasl.oauthbearer.expected.audience")
