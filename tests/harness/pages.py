"""The HTTP pages of a server's `--metrics-listen` address."""

import re
from contextlib import closing
from http.client import HTTPConnection


def get(address: str, path: str) -> tuple[int, str]:
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(address: str, name: str) -> float:
    """The sum of the series that start with `saiplan_` and `name`."""
    page = get(address, "/metrics")[1]
    return sum(map(float, re.findall(rf"^saiplan_{re.escape(name)}\S* (\S+)$", page, re.M)))
