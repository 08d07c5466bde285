"""Verifies the callback whose body, headers and secret are on the command line, and prints what it says."""

import json
import sys

from turnlane.sdk import verify_callback

body, headers, secret = sys.argv[1:]
callback = verify_callback(body, json.loads(headers), secret)
print(json.dumps([callback.id, callback.type, callback.turn.id, callback.turn.reply()]))
