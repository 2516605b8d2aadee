import random
import zlib


def pieces(data):
    """`data` cut at places that depend on it alone, so that every mutation is cut anew and a finding repeats."""
    chooser, start = random.Random(zlib.crc32(data)), 0
    longest = chooser.choice((3, 40, 400, 4000))
    while start < len(data):
        yield data[start : (start := start + chooser.randint(1, longest))]
