from collections.abc import Callable

from turnlane.features.description import Effect, Feature, JobKind, Periodic
from turnlane.features.files.moving import delete_objects, move_file
from turnlane.features.files.stored import forget_uploads
from turnlane.features.files.tables import files, pending_parts, session_files
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job


def _transcriber(backend: Backend) -> Callable[[Job], None]:
    # Only a worker needs the HTTP client.
    from turnlane.features.files.transcribing import Transcriber

    return Transcriber(backend).transcribe


feature = Feature(
    routes=["routes"],
    jobs=[JobKind("transcribe", _transcriber, details="part_to_prepare", threads=16)],
    periodic=[
        Periodic("move_files", move_file, seconds=2),
        Periodic("delete_objects", delete_objects),
        Periodic("forget_uploads", forget_uploads, seconds=60),
    ],
    effects=[Effect("file", commit="attach_file")],
    scope_tables=[files],
    hooks={
        "refuse_turn": """IF strpos(t.input::text, '"file_id"') > 0
            THEN refusal := coalesce(refusal, file_refusal(t, p_tenant, p_scope)); END IF;""",
        "turn_accepted": """IF may_hold_files(t.input) OR t.options -> 'preamble' IS NOT NULL
            THEN t := store_turns_files(t, s); END IF;
            IF t.root_id IS NOT NULL THEN t.attachments := attachments_so_far(t, s); END IF;""",
        "turn_due": """IF t.kind = 'reply' AND t.attempts = 0
            AND EXISTS (SELECT FROM pending_parts WHERE session_pk = s.pk) THEN t := wait_for_parts(t, s); END IF;""",
        "turn_fields": "coalesce(CASE WHEN t.status = 'completed' THEN t.attachments END, '[]') AS attachments,",
        "turn_redacted": "PERFORM release_files(p_session_pk, p_turn_id);",
        "history_redacted": "PERFORM release_files(p_session_pk, NULL);",
    },
    not_exported={
        files: "Its data may be in a store, so features/transfers reads and keeps it by the usual ways.",
        session_files: "It is made as the files are kept.",
        pending_parts: "It is of unfinished turns, which an import ends.",
    },
)
