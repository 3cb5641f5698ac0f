"""Ptys, descriptor passing, nameless temp files and a database that maps and locks its files."""

import os
import socket
import sqlite3
import subprocess
import tempfile

master, slave = os.openpty()
subprocess.run(["test", "-t", "0"], stdin=slave, check=True)

with tempfile.TemporaryFile() as nameless:
    left, right = socket.socketpair()
    socket.send_fds(left, [b"file"], [nameless.fileno()])
    print(len(socket.recv_fds(right, 4, 1)[1]))

with tempfile.TemporaryDirectory(dir=".") as folder:
    database = sqlite3.connect(os.path.join(folder, "test.db"))
    print(database.execute("pragma journal_mode = wal").fetchall())
    database.execute("create table notes (text)")
    database.close()
