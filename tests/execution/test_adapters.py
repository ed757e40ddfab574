import socket
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci

SERVER = """
import functools, socket, umbridge
from aiohttp import web

class Product(umbridge.Model):
    def get_input_sizes(self, config): return [1, 2]
    def get_output_sizes(self, config): return [1, 1]
    def supports_evaluate(self): return True
    def __call__(self, vectors, config):
        (a,), (b, c) = vectors
        if self.name == "short":
            return [[a]]
        return [[config.get("scale", 1) * a * b], [c]]

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
serve = functools.partial(web.run_app, sock=listener, print=None)
web.run_app = lambda app, **_: serve(app)  # umbridge would listen on every interface.
umbridge.serve_models([Product("product"), Product("short")])
"""


@pytest.fixture(scope="module")
def url():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


def test_a_served_model_gives_its_known_moments(url):
    model = dci.umbridge_model(url, "product", config={"scale": 3})
    expansion = dci.project(model, [stats.norm(1, 1), stats.norm(2, 1), stats.uniform()], 2, 3)
    assert expansion.mean == pytest.approx([6, 0.5])
    assert expansion.variance == pytest.approx([54, 1 / 12])


def test_a_served_models_faults_are_explained(url):
    with pytest.raises(ValueError, match=r"offers \['product', 'short'\]"):
        dci.umbridge_model(url)
    with pytest.raises(dci.ModelError, match=r"shape \(3,\), not \(2,\)"):
        dci.evaluate(dci.umbridge_model(url, "product"), [[1.0, 2.0]])
    with pytest.raises(dci.ModelError, match=r"\[1, 2, 3\].*output"):
        dci.evaluate(dci.umbridge_model(url, "short"), [[1.0, 2.0, 3.0]])


def test_a_server_that_is_not_running_is_explained():
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="No UM-Bridge server"):
            dci.umbridge_model(f"http://127.0.0.1:{idle.getsockname()[1]}")


def test_a_function_of_one_sample_agrees_with_its_vectorised_form():
    initial = [stats.norm()] * 2
    each = dci.run(dci.pointwise(lambda p: (p[0] * p[1], p[0])), initial, 100, 0)
    assert (each.outputs[:, 0] == each.parameters.prod(axis=1)).all()


def test_a_function_of_one_sample_with_the_wrong_shape_gives_both_shapes():
    with pytest.raises(ValueError, match=r"shape \(2,\).*shape \(2, 2\)"):
        dci.evaluate(dci.pointwise(np.diag), [[1.0, 2.0]])
    with pytest.raises(ValueError, match=r"shape \(2,\).*\(1,\)"):
        dci.pointwise(lambda p: np.ones(int(p[0])))(np.array([[1.0], [2.0]]))
