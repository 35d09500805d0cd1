"""ONNX Runtime sessions, model descriptions, and bundled and external models.

Importing this package, as `import mattekit` does, turns ONNX Runtime's telemetry off.
"""

import os

_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"


def _disable_telemetry() -> None:
    """Official builds store a device id and send usage events to Microsoft, unless told not to."""
    if os.environ.get(_TELEMETRY_SWITCH, "").strip().lower() in ("0", "false", "no", "off"):
        return  # the user asks for it
    # ONNX Runtime reads this once, when it is first imported. Child processes inherit it.
    os.environ[_TELEMETRY_SWITCH] = "1"
    import onnxruntime

    # For a host program that imported it earlier, and Windows builds that ignore the variable.
    onnxruntime.disable_telemetry_events()


_disable_telemetry()
