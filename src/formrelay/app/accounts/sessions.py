"""Passwords, and the sessions of signed-in browsers.

Wrong passwords are counted by email and by network. A browser that has signed in before shows a mark, and is counted
on its own, so that a stranger's guesses cannot keep its owner out.
"""

import asyncio
import hmac
import secrets
import unicodedata
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from msgspec import Struct

from formrelay.app.accounts.owners import normal_email
from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, Clock, Stopwatch
from formrelay.base.errors import BadContent, NotFound, TooOften, Unauthenticated
from formrelay.base.keys import digest
from formrelay.net.addresses import network_of
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import owners, sign_ins
from formrelay.store.queries.owners import Owner

SESSION_LIFETIME = 14 * DAY
SHORTEST_PASSWORD = 10

_WRONG = "That email and password do not match."
_hasher = PasswordHasher()
# One hash at a time, since each takes 64 MiB, and on a thread of its own, since strangers can ask for them.
_hashing = ThreadPoolExecutor(1, "formrelay-passwords")

Source = tuple[str, ...]
"""What guesses are counted against: a kind from `_FREE_GUESSES`, and which one of that kind."""

_FREE_GUESSES = {"browser": 5, "email from network": 5, "email": 20, "network": 30}
_FIRST_WAIT = 15 * SECOND
_LONGEST_WAIT = 15 * MINUTE
_MOST_SOURCES = 100_000


class PasswordLimit:
    """Limits the rate of wrong passwords. Each process keeps its own counts."""

    def __init__(self, clock: Clock) -> None:
        self._stopwatch = Stopwatch(clock)
        self._wrong: OrderedDict[Source, tuple[int, int]] = OrderedDict()  # how many, and when last; oldest first

    def admit(self, sources: list[Source]) -> None:
        """Refuse a password attempt that comes too soon. Any other counts as wrong until `was_right` is called.

        This way, many attempts at the same time gain nothing.
        """
        now = self._stopwatch.elapsed()
        while self._wrong and (len(self._wrong) > _MOST_SOURCES or next(iter(self._wrong.values()))[1] < now - DAY):
            self._wrong.popitem(last=False)
        if (wait := max(map(self._free_at, sources)) - now) > 0:
            words = f"{-(-wait // MINUTE)} minutes" if wait > MINUTE else "a minute"
            raise TooOften(f"Too many wrong passwords. Try again in {words}.")
        for source in sources:
            count, last = self._wrong.pop(source, (0, now))
            # One is forgiven for each quiet hour, or an office's typing mistakes would add up over the months.
            self._wrong[source] = max(0, count - (now - last) // HOUR) + 1, now

    def was_right(self, sources: list[Source]) -> None:
        for source in sources:
            count, last = self._wrong.get(source, (0, 0))
            # A count that others share is not cleared, or signing in to one account would buy guesses at another.
            if count > 1 and source[0] in ("email", "network"):
                self._wrong[source] = count - 1, last
            else:
                self._wrong.pop(source, None)

    def _free_at(self, source: Source) -> int:
        count, last = self._wrong.get(source, (0, 0))
        over = count - _FREE_GUESSES[source[0]]
        return 0 if over < 0 else last + min(_FIRST_WAIT << min(over, 10), _LONGEST_WAIT)


class SignedIn(Struct, frozen=True):
    session: str
    browser_mark: str


class Sessions:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._database = store.database
        self._clock = clock
        self._password_limit = PasswordLimit(clock)

    async def owner(self, session: str) -> Owner | None:
        return await self._database.read(lambda tx: sign_ins.owner_of(tx, "session", session, self._clock.now()))

    async def sign_in(self, email: str, password: str, address: str, browser_mark: str) -> SignedIn:
        email = normal_email(email).replace("\0", "\ufffd")
        hashed = await self._database.read(lambda tx: owners.password_hash(tx, email))
        who, network, nonce = digest(email).hex(), network_of(address), browser_mark.partition(".")[0]
        sources: list[Source] = [("email from network", who, network), ("email", who), ("network", network)]
        if hashed and hmac.compare_digest(browser_mark.encode(), _mark(hashed, nonce).encode()):
            sources = [("browser", nonce)]
        owner = await self._database.read(lambda tx: owners.by_email(tx, email))
        if not await self._is_right(hashed, password, sources) or not owner or not hashed:
            raise Unauthenticated(_WRONG)

        def start(tx: Transaction) -> SignedIn:
            if owners.password_hash(tx, email) != hashed:  # it was changed while the old one was being checked
                raise Unauthenticated(_WRONG)
            return self._start(tx, owner, hashed)

        return await self._database.write(owner.id, start)

    async def sign_out(self, owner: Owner, session: str) -> None:
        await self._database.write(owner.id, lambda tx: sign_ins.remove(tx, session))

    async def invited(self, link: str) -> Owner:
        """The owner whom a password link is for. Asking does not use the link up: mail scanners open links too."""
        return await self._database.read(lambda tx: self._invited(tx, link))

    async def set_password(self, link: str, password: str) -> SignedIn:
        owner = await self.invited(link)
        hashed = await _new_hash(password)
        return await self._database.write(owner.id, lambda tx: self._replace(tx, self._invited(tx, link), hashed))

    async def change_password(self, owner: Owner, current: str, password: str) -> SignedIn:
        old = await self._database.read(lambda tx: owners.password_hash(tx, owner.email))
        if not await self._is_right(old, current, [("browser", f"of owner {owner.id}")]):
            raise BadContent("That is not your current password.")
        hashed = await _new_hash(password)

        def change(tx: Transaction) -> SignedIn:
            if owners.password_hash(tx, owner.email) != old:
                raise Unauthenticated("Your password was changed meanwhile. Sign in again.")
            return self._replace(tx, owner, hashed)

        return await self._database.write(owner.id, change)

    async def _is_right(self, hashed: str | None, password: str, sources: list[Source]) -> bool:
        self._password_limit.admit(sources)
        right = await asyncio.get_running_loop().run_in_executor(_hashing, _verify, hashed, password)
        if right:
            self._password_limit.was_right(sources)
        return right

    def _invited(self, tx: Transaction, link: str) -> Owner:
        owner = sign_ins.owner_of(tx, "link", link, self._clock.now())
        if owner is None:
            raise NotFound(
                "This link has been used, or has expired. Sign in with your password, "
                "or ask whoever runs this server for a new link."
            )
        return owner

    def _replace(self, tx: Transaction, owner: Owner, hashed: str) -> SignedIn:
        owners.set_password_hash(tx, owner.id, hashed)
        sign_ins.remove_all(tx, owner.id, "link")
        sign_ins.remove_all(tx, owner.id, "session")
        return self._start(tx, owner, hashed)

    def _start(self, tx: Transaction, owner: Owner, hashed: str) -> SignedIn:
        session = secrets.token_urlsafe(32)
        sign_ins.add(tx, owner.id, "session", session, self._clock.now() + SESSION_LIFETIME)
        return SignedIn(session, _mark(hashed, secrets.token_hex(12)))


def _mark(hashed: str, nonce: str) -> str:
    """The mark of a known browser. It is keyed by the salted hash, so it holds for one owner and one password."""
    return f"{nonce}.{hmac.digest(hashed.encode(), nonce.encode(), 'sha256').hex()}"


def _as_typed_anywhere(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


async def _new_hash(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise BadContent(f"A password needs at least {SHORTEST_PASSWORD} characters. A few words in a row work well.")
    return await asyncio.get_running_loop().run_in_executor(_hashing, _hasher.hash, _as_typed_anywhere(password))


def _verify(hashed: str | None, password: str) -> bool:
    if hashed is None:
        _hasher.hash(password)  # takes as long, so that the time does not tell which emails exist
        return False
    try:
        return _hasher.verify(hashed, _as_typed_anywhere(password))
    except VerifyMismatchError:
        return False
