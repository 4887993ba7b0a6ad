"""The input arrives on stdin, and the output leaves on stdout."""

import json
import sys

text = json.load(sys.stdin).get("text", "")
print(json.dumps({"words": len(text.split())}))
