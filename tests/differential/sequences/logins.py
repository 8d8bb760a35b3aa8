"""SASL: right and wrong passwords, and requests out of turn."""

import hashlib
import hmac
from base64 import b64encode

from ..pair import SIDES, Link, Request
from ..servers import GUARDED, PLAIN_PASSWORD, PLAIN_USER
from ..session import Session
from .users import HASHES, credential, salted

RIGHT = f"\0{PLAIN_USER}\0{PLAIN_PASSWORD}"
PLAIN_MESSAGES = [
    *[RIGHT, PLAIN_USER + RIGHT, "other" + RIGHT, RIGHT + "x", RIGHT + "\0"],
    *[f"\0nobody\0{PLAIN_PASSWORD}", f"\0{PLAIN_USER}\0", f"\0\0{PLAIN_PASSWORD}", "x"],
]
SCRAM_USER, SCRAM_PASSWORD = "carol", "christmas"


def log_in_plainly(session: Session, link: Link, message: str = RIGHT) -> None:
    session.ask("SaslHandshake", 1, on=link, Mechanism="PLAIN")
    session.ask("SaslAuthenticate", on=link, AuthBytes=message.encode())


def see_if_admitted(session: Session, link: Link, case: str = "") -> None:
    session.ask("Metadata", on=link, case=case, Topics=[{"Name": "marker"}])


def run(session: Session) -> None:
    credentials = [credential(SCRAM_USER, code, salted(code, SCRAM_PASSWORD)) for code in HASHES]
    for each in credentials:
        session.ask("AlterUserScramCredentials", Upsertions=[each])
    for message in session.shuffled(PLAIN_MESSAGES):
        link = session.connect(GUARDED)
        if session.pick(True, False):
            session.ask("ApiVersions", session.version("ApiVersions", most=2), on=link)
        log_in_plainly(session, link, message)
        see_if_admitted(session, link)
        log_in_without_requests(session, message)
    for mechanism in HASHES:
        for password in (SCRAM_PASSWORD, "wrong"):
            log_in_by_scram(session, mechanism, SCRAM_USER, password)
    log_in_by_scram(session, session.pick(*HASHES), "nobody", SCRAM_PASSWORD, "unknown user")
    out_of_turn(session)


def log_in_without_requests(session: Session, message: str) -> None:
    """After version 0 of the handshake, SASL's messages are frames of their own."""
    link = session.connect(GUARDED)
    session.ask("SaslHandshake", 0, on=link, Mechanism="PLAIN")
    answers = []
    for connection in link.connections:
        connection.send_frame(message.encode())
        answers.append({"Frame": connection.receive_frame()})
    session.compare(Request("SaslHandshake", 0, {"then": message}), answers)
    see_if_admitted(session, link)


def log_in_by_scram(session: Session, mechanism: int, user: str, password: str, case: str = "") -> None:
    """Each broker has a nonce of its own, so each gets its own proof, and its signature is checked here."""
    pair, link, algorithm = session.pair, session.connect(GUARDED), HASHES[mechanism]
    session.ask("SaslHandshake", 1, on=link, Mechanism=f"SCRAM-SHA-{algorithm[3:]}")
    version, first = session.version("SaslAuthenticate"), f"n={user},r=nonce"
    key = salted(mechanism, password)
    client_key, server_key = (hmac.digest(key, name, algorithm) for name in (b"Client Key", b"Server Key"))

    def exchange(side: int) -> dict:
        answer = pair.call(side, "SaslAuthenticate", version, link, AuthBytes=f"n,,{first}".encode())
        if answer["ErrorCode"]:
            return {"First": answer}
        challenge = answer["AuthBytes"].decode()
        nonce, parameters = challenge.split(",", 1)
        unproven = f"c=biws,{nonce}"
        signed = f"{first},{challenge},{unproven}".encode()
        signature = hmac.digest(hashlib.new(algorithm, client_key).digest(), signed, algorithm)
        proof = b64encode(bytes(left ^ right for left, right in zip(client_key, signature, strict=True)))
        last = pair.call(side, "SaslAuthenticate", version, link, AuthBytes=f"{unproven},p=".encode() + proof)
        if last.get("AuthBytes") == b"v=" + b64encode(hmac.digest(server_key, signed, algorithm)):
            last["AuthBytes"] = "the right signature"
        return {"First": answer | {"AuthBytes": (nonce.startswith("r=nonce"), parameters)}, "Last": last}

    session.compare(Request("SaslAuthenticate", version, {"user": user}, case), [exchange(side) for side in SIDES])
    see_if_admitted(session, link)


def out_of_turn(session: Session) -> None:
    greeting = ("ApiVersions", 0, {})
    handshake = ("SaslHandshake", 1, {"Mechanism": "PLAIN"})
    password = ("SaslAuthenticate", None, {"AuthBytes": RIGHT.encode()})
    orders = {
        "no login": [],
        "no password": [handshake],
        "no handshake": [password],
        "unknown mechanism": [("SaslHandshake", None, {"Mechanism": "GSSAPI"})],
        "two greetings": [greeting, greeting],
        "greeting after the handshake": [handshake, greeting],
        "two handshakes": [handshake, handshake],
        "a second password": [handshake, password, password],
        "malformed SCRAM": [("SaslHandshake", 1, {"Mechanism": "SCRAM-SHA-256"}), password],
    }
    for case, requests in orders.items():
        link = session.connect(GUARDED)
        for api, version, fields in requests:
            session.ask(api, version, on=link, case=case, **fields)
        see_if_admitted(session, link, case)
    for api, version, fields in (handshake, password):
        session.ask(api, version, **fields)
        see_if_admitted(session, session.link)
    link = session.connect(GUARDED)
    log_in_plainly(session, link)
    session.ask("SaslHandshake", 1, on=link, case="a second login", Mechanism="PLAIN")
