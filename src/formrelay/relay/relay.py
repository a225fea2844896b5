"""All that the web layer can ask for, by noun."""

from formrelay.clock import Clock
from formrelay.delivery.courier import Courier
from formrelay.delivery.transports import AddressRule
from formrelay.links import LinkSigner
from formrelay.relay.batches import Batches
from formrelay.relay.blank_forms import BlankForms
from formrelay.relay.deliveries import Deliveries
from formrelay.relay.destinations import Destinations
from formrelay.relay.editing import Editing
from formrelay.relay.field_intake import FieldIntake
from formrelay.relay.forms import Forms
from formrelay.relay.intake import Intake
from formrelay.relay.linked import Linked
from formrelay.relay.models import Models
from formrelay.relay.monitoring import Monitoring
from formrelay.relay.overview import Overview
from formrelay.relay.owners import Owners
from formrelay.relay.previews import Previews
from formrelay.relay.queues import Queues
from formrelay.relay.search import Search
from formrelay.relay.sending import Sending
from formrelay.relay.sessions import Sessions
from formrelay.relay.submissions import Submissions
from formrelay.relay.throttle import Throttle
from formrelay.relay.tokens import Tokens
from formrelay.settings import Settings
from formrelay.store.opening import Store


class Relay:
    def __init__(
        self, store: Store, courier: Courier, rule: AddressRule, signer: LinkSigner, clock: Clock, settings: Settings
    ) -> None:
        database, limits = store.database, settings.limits
        self.clock = clock
        self.settings = settings
        self.public_url = signer.public_url
        self.scratch = store.scratch
        self.check_health = database.check_health
        self.owners = Owners(store, clock)
        self.tokens = Tokens(database, clock)
        self.forms = Forms(store, clock, limits)
        self.models = Models(database, clock, limits)
        self.throttle = Throttle(clock, limits.submissions_per_minute)
        self.intake = Intake(store, clock, limits)
        self.field_intake = FieldIntake(store, clock, limits)
        self.editing = Editing(store, clock, limits)
        self.submissions = Submissions(store, signer, limits)
        self.linked = Linked(store, signer, settings.font_dir)
        self.destinations = Destinations(store, rule, clock, limits)
        self.sending = Sending(database, courier, clock)
        self.queues = Queues(database, clock)
        self.deliveries = Deliveries(database, clock)
        self.sessions = Sessions(store, clock)
        self.overview = Overview(store, clock)
        self.previews = Previews(store, courier, clock, limits)
        self.search = Search(store, limits)
        self.blank_forms = BlankForms(store)
        self.batches = Batches(store, self.intake, self.field_intake, limits)
        self.monitoring = Monitoring(database, clock, settings.metrics_token)
