"""Deliveries: the callbacks that are to be sent, in order. The worker sends them."""

from turnlane.features.callbacks.deliveries import (
    count_pending,
    forget_old_deliveries,
    get_delivery,
    list_deliveries,
    resend_delivery,
    undelivered,
    was_delivered,
)
from turnlane.features.callbacks.leases import (
    DeliveryClaim,
    DeliveryStatus,
    claim_deliveries,
    finish_delivery,
    renew_deliveries,
)
from turnlane.features.callbacks.replying import as_reply, reply_url
