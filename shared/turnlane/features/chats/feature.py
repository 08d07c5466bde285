from turnlane.features.chats.tables import chat_messages, missed_replies
from turnlane.features.description import Exported, Feature

feature = Feature(
    exported=[Exported(chat_messages), Exported(missed_replies)],
    hooks={
        "turns_forgotten": "DELETE FROM chat_messages WHERE session_pk = p_session_pk AND turn_seq <= p_last_seq;"
    },
)
