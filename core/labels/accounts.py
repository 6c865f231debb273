"""Inspectors' accounts and sign-ins, kept with the labels so that they last as long."""

import hashlib
import hmac
import secrets
import time

import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.labels.database import Database, sign_ins, users
from fiberscope.labels.label import clean_name

MIN_PASSWORD = 10
MAX_PASSWORD = 1000
SIGN_IN_DAYS = 30
_COST = (2**15, 8, 3)  # scrypt's n, r and p: 32 MB and a few tenths of a second


def _hash(password: str, salt: str, n: int, r: int, p: int) -> str:
    key = hashlib.scrypt(password.encode(), salt=salt.encode(), n=n, r=r, p=p, maxmem=2**28)
    return f"scrypt${n}${r}${p}${salt}${key.hex()}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Accounts:
    """Who may sign in. The database holds hashes only: reading it lets nobody in."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self) -> list[str]:
        with self._database.read() as connection:
            return sorted(connection.scalars(sa.select(users.c.name)), key=str.casefold)

    def find(self, name: str) -> str | None:
        """The account's own spelling of a name given in any letter case."""
        wanted = " ".join(name.split()).casefold()
        return next((known for known in self.names() if known.casefold() == wanted), None)

    def add(self, name: str, password: str) -> None:
        name = clean_name(name, "user's name")
        if "," in name:
            raise InputError("A user's name cannot hold a comma, which separates names in a team")
        if self.find(name):
            raise InputError(
                f"{name} already has an account: `users password` changes its password"
            )
        row = {"name": name, "password_hash": _new_hash(password)}
        with self._database.write() as connection:
            connection.execute(users.insert(), row)

    def set_password(self, name: str, password: str) -> None:
        """Change a password, and sign its owner out everywhere."""
        self._change(users.update().values(password_hash=_new_hash(password)), name)

    def remove(self, name: str) -> None:
        """Close an account and sign its owner out. Their labels stay."""
        self._change(users.delete(), name)

    def verify(self, name: str, password: str) -> str | None:
        """The account's name, if this is its password."""
        known = self.find(name)
        with self._database.read() as connection:
            stored = connection.scalar(
                sa.select(users.c.password_hash).where(users.c.name == known)
            )
        if stored is None:
            _hash(password, "", *_COST)  # so that the delay does not tell which names exist
            return None
        _, n, r, p, salt, _ = stored.split("$")
        matches = hmac.compare_digest(stored, _hash(password, salt, int(n), int(r), int(p)))
        return known if matches else None

    def sign_in(self, name: str) -> str:
        """A secret that stands for this person, for their browser's cookie."""
        secret, now = secrets.token_urlsafe(32), int(time.time())
        row = {"secret_hash": _digest(secret), "name": name, "expires": now + SIGN_IN_DAYS * 86400}
        with self._database.write() as connection:
            connection.execute(sign_ins.delete().where(sign_ins.c.expires < now))
            connection.execute(sign_ins.insert(), row)
        return secret

    def signed_in(self, secret: str) -> str | None:
        """The person for whom a secret stands."""
        query = sa.select(sign_ins.c.name).where(
            sign_ins.c.secret_hash == _digest(secret), sign_ins.c.expires > int(time.time())
        )
        with self._database.read() as connection:
            return connection.scalar(query)

    def sign_out(self, secret: str) -> None:
        with self._database.write() as connection:
            connection.execute(sign_ins.delete().where(sign_ins.c.secret_hash == _digest(secret)))

    def _change(self, statement: sa.Update | sa.Delete, name: str) -> None:
        known = self.find(name)
        if known is None:
            raise InputError(f"There is no account {name[:100]!r}: `users list` shows them all")
        with self._database.write() as connection:
            connection.execute(statement.where(users.c.name == known))
            connection.execute(sign_ins.delete().where(sign_ins.c.name == known))


def _new_hash(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD:,} characters")
    return _hash(password, secrets.token_hex(16), *_COST)
