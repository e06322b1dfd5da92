"""What the server and its inbox refuse beyond."""

FILES = 64  # in one request
BYTES = 64 * 2**20  # of an upload, or of a file in the inbox's folder
JSON_BYTES = 4 * 2**20
PIXELS = 100_000_000
INBOX = 50_000
NAME = 200
QUEUE = 128  # requests with a body that are being read or answered
QUEUE_BYTES = 512 * 2**20
SILENT_SECONDS = 30.0  # in the middle of a body
CONNECTIONS = 1000
UNDO = 100
