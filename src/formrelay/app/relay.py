"""All that the web layer can ask for, by noun. `rights` checks the role before each operation."""

from formrelay.app import rights
from formrelay.app.accounts.members import Members
from formrelay.app.accounts.owners import Owners
from formrelay.app.accounts.sessions import Sessions
from formrelay.app.accounts.tokens import Tokens
from formrelay.app.actions import Actions
from formrelay.app.activity import Activity
from formrelay.app.deliveries import Deliveries
from formrelay.app.destinations.configuration import Destinations
from formrelay.app.destinations.previews import Previews
from formrelay.app.destinations.sending import Sending
from formrelay.app.forms.blank_forms import BlankForms
from formrelay.app.forms.data_models import Models
from formrelay.app.forms.downloads import FormDownloads
from formrelay.app.forms.held_uploads import HeldUploads
from formrelay.app.forms.publishing import Forms
from formrelay.app.forms.silence import Silence
from formrelay.app.queues import Queues
from formrelay.app.setup.applying import Nouns, Setups
from formrelay.app.setup.exporting import SetupExports
from formrelay.app.sources.configuration import Sources
from formrelay.app.sources.round import Services
from formrelay.app.status.metrics import Monitoring
from formrelay.app.status.overview import Overview
from formrelay.app.submissions.accepting import Accepting
from formrelay.app.submissions.batches import Batches
from formrelay.app.submissions.editing import Editing
from formrelay.app.submissions.exports import Exports
from formrelay.app.submissions.field_intake import FieldIntake
from formrelay.app.submissions.intake import Intake
from formrelay.app.submissions.links import LinkedContent
from formrelay.app.submissions.rate_limit import RateLimit
from formrelay.app.submissions.reading import Submissions
from formrelay.app.submissions.reports import Reports
from formrelay.app.submissions.search import Search
from formrelay.base.background import Background
from formrelay.base.settings import Settings
from formrelay.delivery.outbound import Outbound
from formrelay.destinations.interface import Resources
from formrelay.net.address_rule import AddressRule
from formrelay.payloads.links import LinkSigner
from formrelay.store.opening import Store


class Relay:
    def __init__(
        self,
        store: Store,
        outbound: Outbound,
        resources: Resources,
        reports: Reports,
        rule: AddressRule,
        signer: LinkSigner,
        background: Background,
        settings: Settings,
    ) -> None:
        database, limits, clock = store.database, settings.limits, background.clock
        self.clock = clock
        self.settings = settings
        self.public_url = signer.public_url
        self.scratch = store.scratch
        self.reserve = store.reserve
        self.check_health = database.check_health
        self.owners = Owners(store, clock)
        self.members = Members(database, resources)
        self.activity = Activity(database)
        self.tokens = Tokens(database, clock)
        self.forms = Forms(store, clock, limits)
        self.form_downloads = FormDownloads(store)
        self.held_uploads = HeldUploads(store)
        self.models = Models(database, clock, limits)
        self.rate_limit = RateLimit(clock, limits)
        accepting = Accepting(store, clock)
        self.intake = Intake(store, accepting, clock, limits)
        self.field_intake = FieldIntake(store, accepting, clock, limits)
        self.editing = Editing(store, clock, limits)
        self.submissions = Submissions(store, signer, limits)
        self.linked_content = LinkedContent(store, signer)
        self.reports = reports
        self.destinations = Destinations(store, outbound, rule, clock, limits)
        self.sending = Sending(database, outbound, clock)
        self.queues = Queues(database, clock)
        self.deliveries = Deliveries(database, clock)
        self.sessions = Sessions(store, clock)
        self.actions = Actions(store, clock)
        self.overview = Overview(store, clock)
        self.previews = Previews(store, outbound, clock, limits)
        self.search = Search(store, limits)
        self.exports = Exports(store, self.submissions, clock, limits)
        self.blank_forms = BlankForms(store)
        self.batches = Batches(store, accepting, self.intake, self.field_intake, limits)
        self.monitoring = Monitoring(database, clock, settings.metrics_token)
        self.silence = Silence(database, clock)
        services = Services(store, self.forms, self.field_intake, background)
        self.sources = Sources(services, resources.network.reader, rule, limits)
        self.setup_exports = SetupExports(store, self.form_downloads, self.destinations)
        nouns = Nouns(self.models, self.forms, self.silence, self.destinations, self.sources)
        self.setups = Setups(store, nouns, clock, limits)
        rights.enforce(self)  # last, so that it covers every noun
