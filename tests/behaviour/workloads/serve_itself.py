"""A test's own server, found by name."""

import socket
import threading

with socket.create_server(("localhost", 0)) as server:
    threading.Thread(target=lambda: server.accept()[0].sendall(b"hello")).start()
    with socket.create_connection(("localhost", server.getsockname()[1])) as client:
        print(client.recv(5))
