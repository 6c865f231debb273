import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fiberscope import InputError, fetch_tile, fetch_weights, find_batches, read_batch
from fiberscope.fetch import WEIGHTS
from tests.samples import write_tile

COADD = "coadd-0-1000-thru20220101.fits"


@pytest.fixture
def mirror(tmp_path):
    """A production on a local server, which hangs up halfway through a file's first transfer."""
    root = tmp_path / "served/iron"
    folder = write_tile(root)
    (root / "tiles-iron.csv").write_text("TILEID,LASTNIGHT\n1000,20220101\n")
    sums = [f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in folder.iterdir()]
    (folder / "redux_iron_tiles_cumulative_1000_20220101.sha256sum").write_text("".join(sums))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = root.parent / self.path[1:]
            if not path.is_file():
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            server.requests.append((path.name, start))
            body = path.read_bytes()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body if start else body[: len(body) // 2 + 1])

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.folder, server.root = [], folder, root
    server.url = f"http://127.0.0.1:{server.server_port}/iron"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()


def test_a_tile_resumes_and_is_not_fetched_twice(mirror, tmp_path):
    folder = fetch_tile(1000, tmp_path / "out", url=mirror.url)
    original = (mirror.folder / COADD).read_bytes()
    assert (folder / COADD).read_bytes() == original
    assert (COADD, len(original) // 2 + 1) in mirror.requests
    assert len(read_batch(find_batches(tmp_path / "out")[0][0])) == 12
    mirror.requests.clear()
    fetch_tile(1000, tmp_path / "out", url=mirror.url)
    assert not mirror.requests


def test_a_file_that_fails_its_sum_is_not_kept(mirror, tmp_path):
    (mirror.folder / COADD).write_bytes(b"something else")
    with pytest.raises(InputError, match="checksum"):
        fetch_tile(1000, tmp_path / "out", petals=[0], url=mirror.url)
    assert not list((tmp_path / "out").rglob("*coadd*"))


def test_an_unknown_tile_is_named(mirror, tmp_path):
    with pytest.raises(InputError, match="no tile 7"):
        fetch_tile(7, tmp_path / "out", url=mirror.url)


def test_weights_that_do_not_load_are_not_kept(mirror, tmp_path):
    with pytest.raises(InputError, match="answers 404"):
        fetch_weights(tmp_path / "out", url=mirror.url)
    (mirror.root / WEIGHTS).write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match=WEIGHTS):
        fetch_weights(tmp_path / "out", url=mirror.url)
    assert not list((tmp_path / "out").iterdir())
