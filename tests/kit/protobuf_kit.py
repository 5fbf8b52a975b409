"""Writes protocol buffers, for pprof files that no producer at hand would write."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """From (number, value) pairs. A value is a number, bytes, or a dict for a message."""
    parts = []
    for number, value in fields:
        value = message(*value.items()) if isinstance(value, dict) else value
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            parts += [varint(number << 3 | 2), varint(len(value)), value]
    return b"".join(parts)
