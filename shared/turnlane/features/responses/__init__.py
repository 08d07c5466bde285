"""What OpenAI's Responses and Conversations are stored as: turns and sessions."""

from turnlane.features.responses.conversations import (
    StoredMessage,
    create_conversation,
    delete_item,
    list_stored,
    no_item,
    read_conversation,
    set_metadata,
)
from turnlane.features.responses.starting import submit_to_chain, submit_to_conversation
from turnlane.features.responses.stored import (
    StoredResponse,
    delete_response,
    discard,
    find_unanswered,
    get_response,
    no_response,
)
