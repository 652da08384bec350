"""A webhook, a mail server and a StatsD server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import BaseRequestHandler, UDPServer

from aiosmtpd.controller import Controller

from tests.services.airflow import free_port


@contextmanager
def _running(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def webhook(status=200):
    """Its URL, and the text of each message."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(status)
            self.end_headers()

    with _running(HTTPServer(("127.0.0.1", 0), Handler)) as port:
        yield f"http://127.0.0.1:{port}/hooks/secret-token", texts


@contextmanager
def mail_server():
    """Its port, and each message."""
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    controller.start()
    try:
        yield controller.port, mails
    finally:
        controller.stop()


@contextmanager
def statsd_server():
    """Its port, and each line."""
    lines = []

    class Handler(BaseRequestHandler):
        def handle(self):
            lines.extend(self.request[0].decode().splitlines())

    with _running(UDPServer(("127.0.0.1", 0), Handler)) as port:
        yield port, lines
