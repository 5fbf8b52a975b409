"""Protocol buffers, for pprof files that no producer at hand would write, and for reading ours."""

from collections import defaultdict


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


def take_varint(data, at):
    number = shift = 0
    while data[at] & 128:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def numbers(data):
    """Those of a packed field."""
    at = 0
    while at < len(data):
        number, at = take_varint(data, at)
        yield number


def fields(data):
    """A message of numbers and bytes, as {field: [value, ...]}."""
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        found[key >> 3].append(value)
    return found
