"""Signing in, and the sessions of signed-in browsers.

Wrong passwords are counted by member and by network. A browser that has signed in before shows a mark, and is counted
on its own, so that a stranger's guesses cannot keep its member out.
"""

import hmac
import secrets
from collections import OrderedDict
from collections.abc import Sequence

from msgspec import Struct

from formrelay.app.accounts import passwords
from formrelay.app.accounts.invitations import normal_email
from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, Clock, Stopwatch
from formrelay.base.errors import BadContent, NotFound, TooOften, Unauthenticated
from formrelay.base.keys import digest
from formrelay.net.addresses import network_of
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import members, sign_ins
from formrelay.store.queries.members import Member

SESSION_LIFETIME = 14 * DAY

_WRONG = "That email and password do not match."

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
    has_other_accounts: bool


class Sessions:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._database = store.database
        self._clock = clock
        self._password_limit = PasswordLimit(clock)

    async def member(self, session: str) -> Member | None:
        return await self._database.read(lambda tx: sign_ins.member_of(tx, "session", session, self._clock.now()))

    async def sign_in(self, email: str, password: str, address: str, browser_mark: str) -> SignedIn:
        """Sign in to the account that has this password for the address. Of several, that is the one joined first."""
        email = normal_email(email).replace("\0", "\ufffd")
        hashes, known = await self._database.read(
            lambda tx: (members.password_hashes(tx, email), members.with_email(tx, email))
        )
        shared, admitted = self._admit(email, hashes, network_of(address), browser_mark)
        right = [each for each in await passwords.matching(hashes, password) if each in admitted]
        opened = [member for member in known if member.id in right]
        if not opened:
            raise Unauthenticated(_WRONG)
        self._password_limit.was_right([*shared, *(source for each in right for source in admitted[each])])

        def start(tx: Transaction) -> SignedIn:
            current = members.password_hashes(tx, email)
            if any(current.get(each) != hashes[each] for each in right):  # changed while the old one was checked
                raise Unauthenticated(_WRONG)
            return self._start(tx, opened[0], opened[1:])

        return await self._database.write(opened[0].owner_id, start)

    def _admit(
        self, email: str, hashes: dict[int, str], network: str, browser_mark: str
    ) -> tuple[list[Source], dict[int, list[Source]]]:
        """Count an attempt, and return against what: once for all, and for each member that it may be tried on.

        Any admin can invite an address and set its password. So each account counts for itself, or signing in to
        one's own would buy guesses at another; and a wait in only some is not told, since it would reveal them.
        """
        who, nonce = digest(email).hex(), browser_mark.partition(".")[0]
        marks = {each: _mark(each, hashed, nonce).encode() for each, hashed in hashes.items()}
        marked = [each for each, mark in marks.items() if hmac.compare_digest(browser_mark.encode(), mark)]
        shared: list[Source] = [] if marked else [("network", network)]
        admitted: dict[int, list[Source]] = {}
        refusals = []
        for each in hashes or [0]:
            sources: list[Source] = [("email from network", who, str(each), network), ("email", who, str(each))]
            sources = [("browser", nonce)] if each in marked else sources
            try:
                self._password_limit.admit(sources if admitted else sources + shared)
                admitted[each] = sources
            except TooOften as refusal:
                refusals.append(refusal)
        if not admitted:
            raise refusals[0]
        return shared, admitted

    async def other_accounts(self, member: Member, session: str) -> list[Member]:
        """The member in each other account that this session's password opened."""
        return await self._database.read(lambda tx: self._others(tx, member, session))

    async def switch(self, member: Member, session: str, to_member_id: int | None) -> SignedIn:
        """Replace a session with one of another account, so that a page left open cannot post into the wrong one."""

        def switch(tx: Transaction) -> SignedIn:
            others = {each.id: each for each in self._others(tx, member, session)}
            if to_member_id not in others or not sign_ins.member_of(tx, "session", session, self._clock.now()):
                raise NotFound("This session cannot open that account. Sign out, and sign in with its password.")
            sign_ins.remove(tx, session)
            return self._start(tx, others.pop(to_member_id), [member, *others.values()])

        return await self._database.write(member.owner_id, switch)

    async def sign_out(self, member: Member, session: str) -> None:
        await self._database.write(member.owner_id, lambda tx: sign_ins.remove(tx, session))

    async def invited(self, link: str) -> Member:
        """The member whom a password link is for. Asking does not use the link up: mail scanners open links too."""
        return await self._database.read(lambda tx: self._invited(tx, link))

    async def set_password(self, link: str, password: str) -> SignedIn:
        member = await self.invited(link)
        hashed = await self._new_hash(member, password)
        return await self._database.write(
            member.owner_id, lambda tx: self._replace(tx, self._invited(tx, link), hashed)
        )

    async def change_password(self, member: Member, current: str, password: str) -> SignedIn:
        old = await self._database.read(lambda tx: _password_hash(tx, member))
        sources: list[Source] = [("browser", f"of member {member.id}")]
        self._password_limit.admit(sources)
        if not old or not await passwords.matching({member.id: old}, current):
            raise BadContent("That is not your current password.")
        self._password_limit.was_right(sources)
        hashed = await self._new_hash(member, password)

        def change(tx: Transaction) -> SignedIn:
            if _password_hash(tx, member) != old:
                raise Unauthenticated("Your password was changed meanwhile. Sign in again.")
            return self._replace(tx, member, hashed)

        return await self._database.write(member.owner_id, change)

    async def _new_hash(self, member: Member, password: str) -> str:
        hashes = await self._database.read(lambda tx: members.password_hashes(tx, member.email))
        return await passwords.new_hash(password, next((hashes[each] for each in hashes if each != member.id), None))

    def _invited(self, tx: Transaction, link: str) -> Member:
        member = sign_ins.member_of(tx, "link", link, self._clock.now())
        if member is None:
            raise NotFound(
                "This link has been used, or has expired. Sign in with your password, "
                "or ask an admin of your account, or whoever runs this server, for a new link."
            )
        return member

    def _others(self, tx: Transaction, member: Member, session: str) -> list[Member]:
        known, now = members.with_email(tx, member.email), self._clock.now()
        return [each for each in known if sign_ins.member_of(tx, "switch", f"{session} {each.id}", now)]

    def _replace(self, tx: Transaction, member: Member, hashed: str) -> SignedIn:
        members.set_password_hash(tx, member.id, hashed)
        sign_ins.remove_all(tx, member.id)
        return self._start(tx, member)

    def _start(self, tx: Transaction, member: Member, others: Sequence[Member] = ()) -> SignedIn:
        session, expires_at = secrets.token_urlsafe(32), self._clock.now() + SESSION_LIFETIME
        sign_ins.add(tx, member.id, "session", session, expires_at)
        for other in others:
            sign_ins.add(tx, other.id, "switch", f"{session} {other.id}", expires_at)
        return SignedIn(session, _mark(member.id, _password_hash(tx, member), secrets.token_hex(12)), bool(others))


def _password_hash(tx: Transaction, member: Member) -> str:
    return members.password_hashes(tx, member.email).get(member.id, "")


def _mark(member_id: int, hashed: str, nonce: str) -> str:
    """The mark of a known browser. It is keyed by the salted hash, so it holds for one member and one password."""
    return f"{nonce}.{hmac.digest(hashed.encode(), f'{member_id} {nonce}'.encode(), 'sha256').hex()}"
