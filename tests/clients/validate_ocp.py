"""Prints each line of a stream that the Open Compute Project's schema refuses.

The arguments are the folder `json_spec/output` of its ocp-diag-core, and the stream.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator, RefResolver

folder, stream = map(Path, sys.argv[1:])
schemas = [json.loads(file.read_text()) for file in folder.glob("*.json")]
root = json.loads((folder / "root.json").read_text())


def refuse(address):
    raise LookupError(f"{address} is not in {folder}")


store = {schema["$id"]: schema for schema in schemas}
resolver = RefResolver.from_schema(root, store=store, handlers={"https": refuse})
validator = Draft202012Validator(root, resolver=resolver)
for line in stream.read_text().splitlines():
    if not validator.is_valid(json.loads(line)):
        print(line)
