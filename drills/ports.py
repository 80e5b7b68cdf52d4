"""Lists the sockets on which some of our own processes listen, and checks whom they admit.

python -m drills.ports PID... does so from inside another network namespace.
"""

import socket
import ssl
import subprocess
import sys

import psutil


def require_private(processes, prefix=()):
    """Returns the ports that are open beyond 127.0.0.1. Each must speak TLS and demand a certificate."""
    if prefix:
        pids = [str(process.pid) for process in processes]
        return subprocess.check_output([*prefix, sys.executable, "-m", __name__, *pids], text=True).split()
    listening = [entry for process in processes for entry in process.net_connections() if entry.status == "LISTEN"]
    outward = {entry.laddr for entry in listening if entry.laddr.ip != "127.0.0.1"}
    for address in outward:
        refusal = _refusal(address)
        assert refusal is not None, f"{address} admits a client that has no certificate"
    return sorted({address.port for address in outward})


def _refusal(address):
    """How the server turns away a client with no certificate, or None if it admits one. Raises if it speaks no TLS.

    In TLS 1.3 a client finishes the handshake before it is judged, so the refusal comes at its first read.
    """
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname = False
    stranger.verify_mode = ssl.CERT_NONE
    with stranger.wrap_socket(socket.create_connection(address, timeout=30)) as connection:
        try:
            return None if connection.recv(1) else "closed"  # Dask greets those whom it admits
        except (ssl.SSLError, ConnectionError) as error:
            return error


if __name__ == "__main__":
    print(*require_private([psutil.Process(int(pid)) for pid in sys.argv[1:]]))
