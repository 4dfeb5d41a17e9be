import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from kombu.exceptions import OperationalError

from ftsite.celery import create_app
from tests.loopback import create_certificate


@pytest.mark.parametrize("is_trusted", [False, True])
def test_rediss_connects_only_to_trusted_certificate(tmp_path, is_trusted):
    certificate_path, key_path = create_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)

    def receive_command(listener):
        with listener, context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            return connection.recv(100)

    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(10)
    url = f"rediss://127.0.0.1:{listener.getsockname()[1]}/0"
    app = create_app(f"{url}?ssl_ca_certs={certificate_path}" if is_trusted else url)
    with ThreadPoolExecutor(1) as executor, app.connection_for_write() as broker:
        command = executor.submit(receive_command, listener)
        with pytest.raises(OperationalError) as raised:
            broker.ensure_connection(max_retries=0)
    assert ("CERTIFICATE_VERIFY_FAILED" in str(raised.value)) != is_trusted
    assert (command.exception() is None) == is_trusted
