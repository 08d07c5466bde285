"""What `celery -A turnlane.cli inspect` loads."""

from turnlane.bus.broker import Broker
from turnlane.cli.connection import server_settings

app = Broker(server_settings().require_redis_url())
