"""Setting, listing and deleting SCRAM credentials."""

import hashlib

from ..session import Session

HASHES = {1: "sha256", 2: "sha512"}
SALT, ITERATIONS = b"salt", 4096


def salted(mechanism: int, password: str) -> bytes:
    return hashlib.pbkdf2_hmac(HASHES[mechanism], password.encode(), SALT, ITERATIONS)


def credential(user: str, mechanism: int, salted_password: bytes) -> dict:
    return {
        "Name": user,
        "Mechanism": mechanism,
        "Iterations": ITERATIONS,
        "Salt": SALT,
        "SaltedPassword": salted_password,
    }


def run(session: Session) -> None:
    users = ["ann", "bob", "c,=d"]

    def upsertion(user: str) -> dict:
        mechanism = session.pick(*HASHES)
        odd = [{"Iterations": count} for count in (4095, 16384, 16385, -1)] + [{"Mechanism": 0}, {"Mechanism": 9}]
        return credential(user, mechanism, bytes(32 * mechanism)) | session.pick({}, session.pick(*odd))

    # Kafka's broker can lose a credential that comes in one request with the deletion of its mechanism's last.
    for mechanism in HASHES:
        session.ask("AlterUserScramCredentials", Upsertions=[credential("kept", mechanism, bytes(32 * mechanism))])
    for _ in range(30):
        chosen = session.some(users) + session.mostly([], [""])
        deletions = [{"Name": user, "Mechanism": session.mostly(session.pick(*HASHES), 0)} for user in chosen[1::2]]
        session.ask("AlterUserScramCredentials", Deletions=deletions, Upsertions=[upsertion(it) for it in chosen[::2]])
        wanted = [{"Name": user} for user in session.some([*users, "nobody", ""])]
        session.ask("DescribeUserScramCredentials", Users=session.pick(None, [], wanted, wanted + wanted[:1]))
    usual = credential("eve", 1, bytes(32))
    session.ask("AlterUserScramCredentials")
    session.ask("AlterUserScramCredentials", Upsertions=[usual, usual])
    session.ask("AlterUserScramCredentials", Upsertions=[usual], Deletions=[{"Name": "eve", "Mechanism": 1}])
    session.ask(
        "AlterUserScramCredentials", case="both mechanisms", Upsertions=[usual, credential("eve", 2, bytes(64))]
    )
    for useless in ({"Salt": b""}, {"SaltedPassword": b"short"}):
        session.ask("AlterUserScramCredentials", case="useless credential", Upsertions=[usual | useless])
