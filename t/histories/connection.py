"""Connections whose statements may wait, and how to tell that they do."""
import itertools
import os
import select
import time
from typing import NamedTuple

from psycopg import pq

# Only a server that hangs takes this many seconds.
TIMEOUT = int(os.environ.get("PG_TEST_TIMEOUT_DEFAULT", 120))


class Outcome(NamedTuple):
    status: str  # "3 rows", "COMMIT", "ERROR 40001" or "waits"
    rows: tuple = ()
    triggers: tuple = ()
    message: str = ""

    @property
    def failed(self):
        return self.status.startswith("ERROR")

    def agrees(self, other):
        return self[:3] == other[:3]

    def __str__(self):
        return " ".join([self.status, self.message, *(f"({row})" for row in self.rows),
                         *(f"[{call}]" for call in self.triggers)]).replace("  ", " ").strip()


WAITS = Outcome("waits")


class Connection:
    def __init__(self, conninfo):
        self.pg = pq.PGconn.connect(conninfo.encode())
        if self.pg.status != pq.ConnStatus.OK:
            raise ConnectionError(self.pg.error_message.decode())
        self.pg.notice_handler = self._notice
        self.pid = self.pg.backend_pid
        self.socket = self.pg.socket
        self.busy = False

    def _notice(self, result):
        text = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY).decode()
        if text.startswith("trigger "):
            self.triggers.append(text.removeprefix("trigger "))

    @property
    def in_transaction(self):
        return self.pg.transaction_status != pq.TransactionStatus.IDLE

    def send(self, sql, data=""):
        self.busy, self.has_waited = True, False
        self.ordered, self.data, self.triggers = "ORDER BY" in sql or sql.startswith("FETCH"), data, []
        self.pg.send_query(sql.encode().replace(b"$database", self.pg.db))

    def _read(self, result):
        if result.status == pq.ExecStatus.FATAL_ERROR:
            if not (sqlstate := result.error_field(pq.DiagnosticField.SQLSTATE)):
                raise ConnectionError(result.error_message.decode())
            return Outcome("ERROR " + sqlstate.decode(),
                           message=result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY).decode())
        if (count := result.command_tuples) is None:
            return Outcome(result.command_status.decode())
        columns = range(result.nfields)
        rows = [b", ".join([result.get_value(row, column) or b"NULL" for column in columns]).decode()
                for row in range(count if columns else 0)]
        return Outcome(f"{count} rows", tuple(rows if self.ordered else sorted(rows)), tuple(sorted(self.triggers)))

    def finishes(self, seconds):
        """Reads until the statement has ended, or the server has been silent for so long."""
        while self.busy:
            if self.pg.is_busy():
                if not select.select([self.socket], [], [], seconds)[0]:
                    return False
                self.pg.consume_input()
            elif (result := self.pg.get_result()) is None:
                self.busy = False
            elif result.status == pq.ExecStatus.COPY_IN:
                self.pg.put_copy_data(self.data.encode())
                self.pg.put_copy_end()
            else:
                self.outcome = self._read(result)
        return True

    def run(self, sql):
        """The rows of statements that must succeed."""
        self.send(sql)
        if not self.finishes(TIMEOUT):
            raise TimeoutError(sql)
        if self.outcome.failed:
            raise RuntimeError(f"{sql}: {self.outcome}")
        return self.outcome.rows

    def holds(self, condition):
        return self.run(f"SELECT {condition}") == ("t",)

    def await_state(self, condition, reminder):
        deadline = time.monotonic() + TIMEOUT
        for poll in itertools.count():
            if self.holds(condition):
                return
            if time.monotonic() > deadline:
                raise TimeoutError(condition)
            if poll % 10 == 0:
                self.run(reminder)
            time.sleep(0.01)


class Side:
    """A database with a connection for each session, and one that watches them."""

    def __init__(self, conninfo, sessions, is_heap):
        self.is_heap = is_heap
        self.watcher = Connection(conninfo)
        self.sessions = [Connection(conninfo) for _ in range(sessions)]

    def _is_stuck(self):
        # Background workers don't count: they move on by themselves.  Process 0 is a prepared transaction.
        pids = [0] + [session.pid for session in self.sessions]
        return self.watcher.holds(" AND ".join(f"pg_isolation_test_session_is_blocked({session.pid}, ARRAY{pids})"
                                               for session in self.sessions if not session.finishes(0)) or "false")

    def outcome(self, number):
        """Returns once the statement has ended, or only another step can make it go on."""
        session = self.sessions[number]
        deadline, pause = time.monotonic() + TIMEOUT, 0 if session.has_waited else 0.003
        while not session.finishes(pause):
            if self._is_stuck() and session.busy:
                session.has_waited = True
                return WAITS
            if time.monotonic() > deadline:
                raise TimeoutError("a statement neither ends nor waits for another session")
            pause = min(2 * pause + 0.001, 0.05)
        return session.outcome

    def cancel(self, number):
        session = self.sessions[number]
        self.watcher.run(f"SELECT pg_cancel_backend({session.pid})")
        if not session.finishes(TIMEOUT):
            raise TimeoutError("a statement cannot be cancelled")
        return session.outcome

    def roll_back(self):
        for number, session in enumerate(self.sessions):
            if session.busy and self.outcome(number) is WAITS:
                self.cancel(number)
        for session in self.sessions:
            if session.in_transaction:
                session.run("ROLLBACK")
        for name in self.watcher.run("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"):
            self.watcher.run(f"ROLLBACK PREPARED '{name}'")
