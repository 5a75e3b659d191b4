"""odd_tables.py KIND FILE: makes the tables of an ELF file costly to read."""

import struct
import sys

SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
OFFSET, SIZE = 4, 5
GLOBAL_FUNCTION = 0x12
NOTE = 7

kind, path = sys.argv[1:]
with open(path, "r+b") as file:
    image = file.read()
    table, count, names_index = struct.unpack_from("<40xQ12xHH", image)
    sections = [list(SECTION.unpack_from(image, table + SECTION.size * n)) for n in range(count)]

    def contents(section):
        return image[section[OFFSET] : section[OFFSET] + section[SIZE]]

    def named(name):
        names = contents(sections[names_index])
        return next(it for it in sections if names.startswith(name + b"\0", it[0]))

    def append(data, size=0):
        """Returns the offset and the size. What `data` lacks of `size` is a hole."""
        start, size = -(-file.seek(0, 2) // 8) * 8, max(size, len(data))
        file.seek(start)
        file.write(data)
        file.truncate(start + size)
        return start, size

    def extend(name, more=b"", size=0):
        section = named(name)
        section[OFFSET], section[SIZE] = append(contents(section) + more, size)

    if kind == "names":
        extend(b".strtab", size=200 << 20)
    elif kind == "unwind":
        extend(b".eh_frame", size=100 << 20)
    elif kind == "aliases":
        first = named(b".strtab")[SIZE]
        offsets = (first + n * 31 % 30_000 for n in range(30_000))
        extend(b".symtab", b"".join(SYMBOL.pack(it, GLOBAL_FUNCTION, 0, 1, 8, 1) for it in offsets))
        extend(b".strtab", b"_" * (500 << 10) + b"\0")
    elif kind == "notes":
        named(b".note.gnu.build-id")[SIZE] = 0
        start, _ = append(b"", 1 << 20)
        sections += [[0, NOTE, 0, 0, start + 4 * n, 60_000, 0, 0, 4, 0] for n in range(20_000)]

    table, _ = append(b"".join(SECTION.pack(*it) for it in sections))
    file.seek(40)
    file.write(struct.pack("<Q", table))
    file.seek(60)
    file.write(struct.pack("<H", len(sections)))
