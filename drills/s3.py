"""An S3 server on loopback, which can be made to fail."""

import logging
import os
import threading
from functools import cached_property
from itertools import cycle

import fsspec

SECRET = "dummy-secret-of-the-drills"

_FAILURES = [("500 Internal Server Error", "InternalError"), ("503 Service Unavailable", "ServiceUnavailable")]


class LocalS3:
    """It starts at its first use, but every process must have its `environment` from the start."""

    def __init__(self, port):
        self._port = port
        self._failures = cycle(_FAILURES)
        self._server = None
        self._one_at_a_time = threading.Lock()
        self.is_failing = False
        self.failed_requests = 0
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy-key-of-the-drills",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",  # so that failures reach distscore, past botocore's own retries
        }

    @cached_property
    def files(self):
        """The fsspec file system of the server, which has a bucket named "drills"."""
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        assert self.environment.items() <= os.environ.items(), "S3 calls would go to another server"
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", self._port, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        files = fsspec.filesystem("s3", use_listings_cache=False)
        files.makedirs("drills", exist_ok=True)
        return files

    def upload(self, folder, place):
        files = self.files  # which starts the server, even for an empty folder
        for path in folder.rglob("*"):
            if path.is_file():
                files.pipe_file(f"{place}/{path.relative_to(folder)}", path.read_bytes())

    def close(self):
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()

    def _answer(self, request, respond):
        if not self.is_failing:
            with self._one_at_a_time:  # moto fails if an object is replaced while it is read
                return self._moto(request, respond)
        self.failed_requests += 1
        status, code = next(self._failures)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>The drill has made S3 fail</Message></Error>".encode()]
