import subprocess
import sys


def test_an_applications_own_nats_py_is_left_as_it_was():
    program = """
from nats.protocol import parser
before = dict(vars(parser)), dict(vars(parser.Parser))
import bus_middleware.transport.connection
bus_middleware.transport.client.PatchedClient()
assert before == (dict(vars(parser)), dict(vars(parser.Parser)))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
