"""Takes in the records of field tools, which are never refused for not fitting their form."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from formrelay.app.access import Caller, find_form, look_up_form
from formrelay.app.forms.former_names import version_answered
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions.accepting import Accepting, Prepared
from formrelay.app.submissions.field_edits import IncomingRecord, as_new
from formrelay.app.submissions.field_records import accept_instance, accept_result, keys_to_be_free, successor_of
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.intake import encode_answers
from formrelay.app.submissions.json_body import Body, decode_body
from formrelay.app.submissions.kobo_edits import accept_kobo_record
from formrelay.base import exact_json
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent
from formrelay.base.limits import MIB, Limits
from formrelay.formats.kobo import kobo_nodes, kobo_version, read_kobo_record
from formrelay.formats.record import Record, record_fingerprint
from formrelay.formats.surveyjs import read_result
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.formats.xforms.matching import Node, misfits
from formrelay.formats.xforms.own_time import with_own_time
from formrelay.forms.answers import files_in
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.revisions import LARGE_BYTES, Original

_LARGEST_ORIGINAL_IN_A_ROW = MIB // 4
_Reading = tuple[FormVersion, Record]


class FieldIntake:
    def __init__(self, store: Store, accepting: Accepting, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._accepting = accepting
        self._clock = clock
        self._limits = limits

    async def submit_instance(
        self,
        caller: Caller,
        form_name: str | None,
        xml: bytes,
        parts: Sequence[Upload] = (),
        *,
        device_id: str | None = None,
        incomplete: bool = False,
    ) -> Receipt:
        """Accept an XML instance. With no `form_name`, it names its own form. `incomplete`: more pieces follow."""
        return await self._submit(caller, await self.instance(caller, form_name, xml, parts, device_id, incomplete))

    async def submit_kobo_record(self, caller: Caller, form_name: str, body: bytes) -> Receipt:
        return await self._submit(caller, await self.kobo_record(caller, form_name, body))

    async def submit_surveyjs_result(self, caller: Caller, form_name: str, body: Body, key: str | None) -> Receipt:
        return await self._submit(caller, await self.surveyjs_result(caller, form_name, body, key))

    async def _submit(self, caller: Caller, prepared: Prepared) -> Receipt:
        return await self._accepting.accept(caller.owner_id, prepared)

    async def instance(
        self,
        caller: Caller,
        form_name: str | None,
        xml: bytes,
        parts: Sequence[Upload],
        device_id: str | None,
        incomplete: bool,
        *,
        imported: bool = False,
    ) -> Prepared:
        def read(tx: Transaction) -> _Reading:
            instance = parse_instance(xml, self._limits)
            name = form_name or instance.form_key or caller.form_id
            if name is None:
                raise BadContent("The instance does not say which form it is of: its root has no id.")
            version = _version(tx, caller, str(name), instance.version, forms.version_served_as)
            version = best_fitting(tx, version, lambda: instance.nodes)
            if imported:
                instance = with_own_time(instance, version.form)
            record = read_instance(instance, version.form, parts, device_id)
            if successor_of(tx, version.stored.id, record.instance_id):
                # No revision will hold a record that has been replaced already, and the phone deletes what it has sent.
                late = Upload.of("earlier-record.xml", "application/xml", xml)
                record = replace(record, unnamed_files=(*record.unnamed_files, late))
            return version, record

        accept = partial(accept_instance, incomplete=incomplete)
        return await self._prepare(caller, xml, "application/xml", read, accept, may_be_new=not incomplete)

    async def kobo_record(self, caller: Caller, form_name: str, body: bytes) -> Prepared:
        def read(tx: Transaction) -> _Reading:
            document = exact_json.decode(body, self._limits)
            version = _version(tx, caller, form_name, kobo_version(document), forms.version_called)
            version = best_fitting(tx, version, lambda: kobo_nodes(document, self._limits))
            return version, read_kobo_record(document, version.form, self._limits)

        return await self._prepare(caller, body, "application/json", read, accept_kobo_record)

    async def surveyjs_result(self, caller: Caller, form_name: str, body: Body, key: str | None) -> Prepared:
        stored = await look_up_form(self._store.database, caller, form_name)

        def read(tx: Transaction) -> _Reading:
            document = decode_body(body, self._limits)
            number = version_answered(tx, stored, document)
            version = FormVersion(stored, number, forms.definition(tx, stored.id, number))
            return version, replace(read_result(document, version.form), key=key)

        return await self._store.database.read_if_needed(
            lambda tx: self.prepared(tx, caller, body, "application/json", read, accept_result, may_be_new=True),
            slow=len(body) > LARGE_BYTES,
        )

    async def _prepare(
        self,
        caller: Caller,
        body: Body,
        content_type: str,
        read: Callable[[Transaction], _Reading],
        accept: Callable[[Transaction, IncomingRecord], Receipt],
        *,
        may_be_new: bool = False,
    ) -> Prepared:
        return await self._store.database.read(
            lambda tx: self.prepared(tx, caller, body, content_type, read, accept, may_be_new=may_be_new),
            slow=len(body) > LARGE_BYTES,
        )

    def prepared(
        self,
        tx: Transaction,
        caller: Caller,
        body: Body,
        content_type: str,
        read: Callable[[Transaction], _Reading],
        accept: Callable[[Transaction, IncomingRecord], Receipt],
        *,
        may_be_new: bool = False,
    ) -> Prepared:
        """Read and measure a record, for a later change that will `accept` it. See `Prepared` for `may_be_new`."""
        version, record = read(tx)
        # Many answers can name one file, and each would be written out with its type and link.
        files = files_in(version.form, record.answers)
        repeated = sum(len(file["type"] or "") + len(file.get("url", "")) for file in files)
        self._limits.check("answers_bytes", repeated, "The size of the answers")
        size, slow = len(encode_answers(record.answers, self._limits)), len(body) > LARGE_BYTES
        uploads = [*record.uploads, *record.unnamed_files]
        if len(body) > _LARGEST_ORIGINAL_IN_A_ROW:
            uploads.append(Upload.of("original", content_type, body) if isinstance(body, bytes) else body.sent)
            original = Original(content_type, original_file=uploads[-1].id)
        else:
            original = Original(content_type, original=body if isinstance(body, bytes) else body.sent.read())
        fingerprint = self._store.keys.fingerprint(record_fingerprint(record).encode())

        def take(tx: Transaction) -> Receipt:
            return accept(tx, IncomingRecord(caller, version, record, fingerprint, original, self._clock.now()))

        if not may_be_new or (other_keys := keys_to_be_free(record)) is None:
            return Prepared(take, uploads, slow, size)
        return Prepared(take, uploads, slow, size, as_new(caller, version, record, fingerprint, original), other_keys)


def _version(
    tx: Transaction,
    caller: Caller,
    form_name: str,
    named: str | None,
    find: Callable[[Transaction, StoredForm, str | None], int],
) -> FormVersion:
    stored = find_form(tx, caller, form_name)
    number = find(tx, stored, named)
    return FormVersion(stored, number, forms.definition(tx, stored.id, number))


def best_fitting(tx: Transaction, named: FormVersion, read_nodes: Callable[[], Sequence[Node]]) -> FormVersion:
    """The version with a place for the most of a record's values. An edit may still name the version that it began on.

    Another version is taken only if it has a place that the `named` one lacks. Of equals, the newest is taken.
    """
    stored = named.stored
    if stored.version == 1 or not (unplaced := misfits(named.form, nodes := read_nodes())):
        return named
    fitting = [(len(unplaced), -named.version)]
    for number in range(stored.version, 0, -1):
        if not (others := misfits(forms.definition(tx, stored.id, number), nodes)) >= unplaced:
            fitting.append((len(others), -number))
        if not others:
            break
    number = -min(fitting)[1]
    return FormVersion(stored, number, forms.definition(tx, stored.id, number))
