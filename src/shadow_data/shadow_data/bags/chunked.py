"""MCAP and ROS 1 files: both are a row of chunks, each perhaps compressed, that hold the messages.

The libraries' readers want an index, which a killed recorder never wrote, and cannot return to one message cheaply.
"""

import bz2
import os
import struct
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import zstandard

from shadow_data.bags.storage import MAX_BLOCK_BYTES, BagError, Data, Record, Storage, Topic

_DECOMPRESS: dict[str, Callable[[bytes, int], bytes]] = {
    "zstd": lambda data, size: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size),
    "lz4": lambda data, size: lz4.frame.LZ4FrameDecompressor().decompress(data, size),
    "bz2": lambda data, size: bz2.BZ2Decompressor().decompress(data, size),
}
_DAMAGE = (struct.error, zstandard.ZstdError, ValueError, RuntimeError, KeyError, EOFError, OSError)
_U32 = struct.Struct("<I").unpack_from
Message = tuple[int, int, int, int]  # its topic's number, its receive time, and where in the chunk it starts and stops


class Chunk(NamedTuple):
    offset: int
    length: int
    compression: str = ""
    size: int = 0  # once decompressed
    crc: int = 0


class ChunkedFile(Storage):
    MAGIC: bytes
    KIND: str

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = path.open("rb", buffering=0)
        self._size = path.stat().st_size
        self._latest: tuple[Chunk | None, memoryview] = (None, memoryview(b""))
        if not self.MAGIC.startswith(self._read(0, len(self.MAGIC))):
            self.close()
            raise BagError(f"{path} is not {self.KIND} file.")

    @abstractmethod
    def _chunks(self) -> Iterator[Chunk]:
        """Raises one of `_DAMAGE` where the file ends too soon."""

    @abstractmethod
    def _messages(self, content: memoryview) -> Iterator[Message]:
        """Also notes the topics that the chunk defines."""

    def records(self) -> Iterator[Record]:
        topics = self.topics
        for chunk in self._whole_chunks():
            try:
                content = self._load(chunk)
                if chunk.crc and len(content) == chunk.size and zlib.crc32(content) != chunk.crc:
                    raise ValueError
                for number, time, start, stop in self._messages(content):
                    yield topics[number], time, content[start:stop], (chunk, start, stop)
            except _DAMAGE:
                self.damage = "damaged"

    def fetch(self, place: tuple[Chunk, int, int]) -> Data:
        chunk, start, stop = place
        if not chunk.compression:
            return self._read(chunk.offset + start, stop - start)
        latest = self._latest
        if latest[0] != chunk:
            latest = self._latest = chunk, self._load(chunk)
        return latest[1][start:stop]

    def span(self) -> tuple[int, int] | None:
        def times(chunks: list[Chunk]) -> list[int]:
            return next(filter(None, ([m[1] for m in self._messages(self._load(c))] for c in chunks)), [])

        chunks = list(self._whole_chunks())
        try:
            return min(times(chunks)), max(times(chunks[::-1]))
        except _DAMAGE:
            return None

    def close(self) -> None:
        self._file.close()

    def _whole_chunks(self) -> Iterator[Chunk]:
        try:
            yield from self._chunks()
        except _DAMAGE:
            self.damage = "cut short"

    def _read(self, offset: int, length: int) -> bytes:
        if length > MAX_BLOCK_BYTES:
            raise ValueError
        return os.pread(self._file.fileno(), length, offset)

    def _load(self, chunk: Chunk) -> memoryview:
        stored = self._read(chunk.offset, chunk.length)
        if chunk.size > MAX_BLOCK_BYTES:
            raise ValueError
        return memoryview(_DECOMPRESS[chunk.compression](stored, chunk.size) if chunk.compression else stored)


class McapFile(ChunkedFile):
    MAGIC, KIND = b"\x89MCAP0\r\n", "an MCAP"
    _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = range(2, 7)
    _RECORD = struct.Struct("<BQ").unpack_from
    _MESSAGE_HEAD = struct.Struct("<H4xq").unpack_from

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._types = {0: ""}

    def _chunks(self) -> Iterator[Chunk]:
        offset = len(self.MAGIC)
        while True:
            head = self._read(offset, 80)
            kind, length = self._RECORD(head)
            if kind == self._FOOTER:
                return
            if kind == self._CHUNK:
                size, crc = struct.unpack_from("<QI", head, 25)
                compression, end = _text(head, 37)
                yield Chunk(offset + end + 8, struct.unpack_from("<Q", head, end)[0], compression, size, crc)
            elif kind in (self._SCHEMA, self._CHANNEL, self._MESSAGE):  # outside any chunk
                yield Chunk(offset, 9 + length)
            offset += 9 + length
            if not kind or offset > self._size:
                raise EOFError

    def _messages(self, content: memoryview) -> Iterator[Message]:
        offset, size, record, head = 0, len(content), self._RECORD, self._MESSAGE_HEAD
        while offset < size:
            kind, length = record(content, offset)
            start, offset = offset + 9, offset + 9 + length
            if offset > size:
                raise EOFError
            if kind == self._MESSAGE:
                channel, time = head(content, start)
                yield channel, time, start + 22, offset
            elif kind == self._SCHEMA:
                self._types[struct.unpack_from("<H", content, start)[0]] = _text(content, start + 2)[0]
            elif kind == self._CHANNEL:
                channel, schema = struct.unpack_from("<HH", content, start)
                name, end = _text(content, start + 4)
                self.topics[channel] = _topic(name, self._types.get(schema, ""), _text(content, end)[0])


class Ros1File(ChunkedFile):
    MAGIC, KIND = b"#ROSBAG V2.0\n", "a ROS 1 bag"
    _MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"

    def _chunks(self) -> Iterator[Chunk]:
        offset, indexed = len(self.MAGIC), False
        while offset < self._size:
            head = self._read(offset + 4, _U32(self._read(offset, 4))[0] + 4)
            fields, length = _fields(head[:-4]), _U32(head[-4:])[0]
            offset += 4 + len(head)
            if fields[b"op"] == self._BAG_HEADER:
                indexed = any(fields[b"index_pos"])
            elif fields[b"op"] == self._CHUNK:
                compression = fields[b"compression"].decode().replace("none", "")
                length = length or self._size - offset  # the open chunk of a recorder that was killed
                yield Chunk(offset, length, compression, _U32(fields[b"size"])[0])
            offset += length
        if offset > self._size or not indexed:
            raise EOFError

    def _messages(self, content: memoryview) -> Iterator[Message]:
        offset = 0
        while offset < len(content):
            head_end = offset + 4 + _U32(content, offset)[0]
            fields, start = _fields(bytes(content[offset + 4 : head_end])), head_end + 4
            offset = start + _U32(content, head_end)[0]
            if offset > len(content):
                raise EOFError
            if fields[b"op"] == self._MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                yield _U32(fields[b"conn"])[0], seconds * 10**9 + nanoseconds, start, offset
            elif fields[b"op"] == self._CONNECTION:
                kind = _fields(bytes(content[start:offset]))[b"type"].decode()
                self.topics[_U32(fields[b"conn"])[0]] = _topic(fields[b"topic"].decode(), kind, "ros1")


def _topic(name: str, kind: str, encoding: str) -> Topic:
    return Topic("/" + name.lstrip("/"), kind.replace("/", "/msg/") if kind.count("/") == 1 else kind, encoding)


def _text(data: Data, offset: int) -> tuple[str, int]:
    """A string that starts with its length, and where it ends."""
    end = offset + 4 + _U32(data, offset)[0]
    return bytes(data[offset + 4 : end]).decode(), end


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + _U32(header, offset)[0]
        name, _, value = header[offset + 4 : end].partition(b"=")
        fields[name], offset = value, end
    return fields
