"""rosbag2's SQLite files, the default up to Humble."""

import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from shadow_data.bags.storage import BagError, Data, Record, Storage, Topic

_MESSAGES = "SELECT id, topic_id, CAST(IFNULL(timestamp, 0) AS INTEGER), CAST(data AS BLOB) FROM messages"
_END = "SELECT timestamp FROM messages ORDER BY id {} LIMIT 1"


class SqliteFile(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # A killed recorder leaves its newest messages in a log beside the file. Without one, nothing need be locked.
        logged = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
        address = f"{path.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
        self._lock = threading.Lock()
        try:
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            self._database.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that lacks its end
            rows = self._database.execute("SELECT id, name, type, serialization_format FROM topics").fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            raise BagError(f"{path} is not a rosbag2 SQLite file: {error}.") from None
        self.topics = {number: Topic(*map(str, fields)) for number, *fields in rows}

    def records(self) -> Iterator[Record]:
        try:
            for row, topic, time, data in self._database.execute(_MESSAGES):
                yield self.topics[topic], time, data or b"", row
        except (sqlite3.Error, KeyError):
            self.damage = "cut short"

    def fetch(self, place: int) -> Data:
        try:
            with self._lock:
                return self._database.execute(f"{_MESSAGES} WHERE id = ?", (place,)).fetchone()[3] or b""
        except (sqlite3.Error, TypeError):
            raise BagError(f"{self.path.name} is damaged at message {place}.") from None

    def span(self) -> tuple[int, int] | None:
        try:
            first, last = (self._database.execute(_END.format(order)).fetchone() for order in ("ASC", "DESC"))
        except sqlite3.Error:
            return None
        return (first[0], last[0]) if first else None

    def close(self) -> None:
        self._database.close()
