"""Does repair change a value? Each top-level file of the standard library, as an argument in damaged JSON."""

from __future__ import annotations

import json
import sys
import sysconfig
from pathlib import Path

import json_repair

from toolcall_parse import extract

DEFECTS = {
    "a brace missing": '{"name": "write", "arguments": {"text": %s}',
    "a brace extra": '{"name": "write", "arguments": {"text": %s}}}',
    "a trailing comma": '{"name": "write", "arguments": {"text": %s,}}',
    "a bare key": '{"name": "write", "arguments": {text: %s}}',
}
PEER_LIMIT = 4000  # json-repair is too slow for whole files


def main() -> int:
    files = [path.read_text(encoding="utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))]
    faults = 0
    for defect, template in DEFECTS.items():
        intact = peer_intact = 0
        for text in files:
            calls = extract(f"<tool_call>{template % json.dumps(text)}</tool_call>").tool_calls
            intact += [call.args for call in calls] == [{"text": text}]
            repaired = json_repair.loads(template % json.dumps(text[:PEER_LIMIT]))
            peer_intact += repaired == {"name": "write", "arguments": {"text": text[:PEER_LIMIT]}}
        faults += len(files) - intact
        print(f"{defect:17} {intact}/{len(files)} recovered unchanged; json-repair alone: {peer_intact}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
