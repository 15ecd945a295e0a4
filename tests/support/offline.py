"""Keep the tests on loopback: switch off what would call home, and fail on any other connection."""

import ipaddress
import os
import sys

ENVIRONMENT = {
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "SNOWFLAKE_CLI_IGNORE_NEW_VERSION_WARNING": "true",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "127.0.0.1,localhost",
}

# A library may swallow the refusal, so each one is also kept for a fixture to fail on.
refused = []
lifted = False  # Set by --snowflake, for an account that is not on loopback.


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not lifted and not is_loopback(host):
        refused.append(host)
        raise ConnectionRefusedError(f"Tests reach loopback only, not {host!r}.")


def enforce():
    os.environ.update(ENVIRONMENT)
    for name in [name for name in os.environ if name.startswith("EVALHOUSE_")]:
        del os.environ[name]
    sys.addaudithook(guard)
