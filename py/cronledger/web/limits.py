"""What a client may ask of a listener. docs/api.md and errors.toml give the same numbers."""

MAX_BODY_BYTES = 8 * 1024 * 1024
SMALL_BODY_BYTES = 64 * 1024  # a larger body needs a live token or session
LARGE_BODIES_OF_A_HOLDER = 2  # at once; the others wait unread
HEAD_BYTES, HEAD_LINES = 32 * 1024, 100

ARRIVAL_SECONDS = 30.0
CONNECTIONS = 250
SLOW_CONNECTIONS_OF_A_SOURCE, SLOW_SECONDS = 32, 2.0
GRACE_SECONDS = 0.5  # before a connection may have to make room for another
WAITING_LOGINS = 16

FORM_FIELDS, PART_HEAD_BYTES = 1000, 2048
JSON_DEPTH, JSON_VALUES = 32, 250_000

REPORTED_SECONDS = 30.0  # for how long `status` tells of a client that was turned away
