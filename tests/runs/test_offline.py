import pytest

from tests.support import offline


def test_the_guard_refuses_any_host_but_loopback():
    offline.guard("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(ConnectionRefusedError):
        offline.guard("socket.getaddrinfo", ("host.invalid", 80))
    assert offline.refused.pop() == "host.invalid"
