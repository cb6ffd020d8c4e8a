"""Real servers on free loopback ports, for the tests and the benchmarks."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import paho.mqtt.client as paho

PATIENCE_S = 120  # the first run compiles, and the machine may be busy


def until(condition, patience_s=PATIENCE_S, every_s=0.05):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every_s)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def self_signed(openssl, folder):
    """A certificate for 127.0.0.1, and its key."""
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=me -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True)
    return certificate, key


class Mosquitto:
    """Set up as docs/connect-chirpstack.md advises."""

    def __init__(self, program, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        folder.mkdir()
        (folder / "mosquitto.conf").write_text(
            f"user root\npersistence true\npersistence_location {folder}/\nlog_dest none\n"
            f"max_queued_messages 1000000\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )
        self._command = [program, "-c", folder / "mosquitto.conf"]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command)
        until(lambda: accepts(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def client(self, prepare=None):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        if prepare:
            prepare(client)
        client.max_inflight_messages_set(200)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        return client

    def publish(self, messages, qos=1, prepare=None):
        """Return once the broker has them all."""
        client = self.client(prepare)
        for sent in [client.publish(topic, body, qos) for topic, body in messages]:
            sent.wait_for_publish(PATIENCE_S)
            assert sent.is_published()
        client.disconnect()
        client.loop_stop()


@contextmanager
def camera(mediamtx, folder, port, clip):
    """An RTSP server with a password, to which the clip is sent over and over in real time."""
    import av

    (folder / "mediamtx.yml").write_text(
        f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n"
        "rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths: {stream1: {}}\n"
        "authInternalUsers: [{user: viewer, pass: hunter2,"
        " permissions: [{action: publish}, {action: read}]}]\n"
    )
    stop = threading.Event()

    def send():
        url = f"rtsp://viewer:hunter2@127.0.0.1:{port}/stream1"
        with av.open(clip) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out:
            video = source.streams.video[0]
            stream, began, played = out.add_stream_from_template(video), time.monotonic(), 0
            time_base = video.time_base
            while not stop.is_set():
                source.seek(0)
                for packet in source.demux(video):
                    if packet.dts is None:
                        continue
                    packet.pts, packet.dts = packet.pts + played, packet.dts + played
                    if stop.wait(began + float(packet.dts * time_base) - time.monotonic()):
                        return
                    packet.stream = stream
                    out.mux(packet)
                played += video.duration

    with subprocess.Popen([mediamtx, folder / "mediamtx.yml"], cwd=folder) as server:
        sender = threading.Thread(target=send)
        try:
            until(lambda: accepts(port))
            sender.start()
            yield server
        finally:
            stop.set()
            sender.join()
            server.kill()


@contextmanager
def https_sink(certificate, key):
    """A server that takes any request, as a notification service would. Yields its port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(200)
            self.end_headers()

        do_GET = do_POST

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
