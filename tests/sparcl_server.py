"""A stand-in for the SPARCL service on loopback, written from what its client sends and reads."""

import json
import pickle
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np

CORE = [
    "sparcl_id",
    "specid",
    "targetid",
    "data_release",
    "ra",
    "dec",
    "redshift",
    "redshift_err",
    "redshift_warning",
    "spectype",
    "specprimary",
    "exptime",
]
ARRAYS = ["wavelength", "flux", "ivar", "mask"]
OWN = {"DESI-DR1": ["coadd_fiberstatus", "objtype"], "BOSS-DR17": ["subclass"]}
RANGES = "ra", "dec", "redshift"
UNITS = {"flux": "1e-17 erg cm-2 s-1 AA-1", "wavelength": "AA"}


def record(targetid, level=3.0, pixels=7781, **fields):
    """A flat spectrum of DESI's, unless `fields` say otherwise."""
    usual = {
        "sparcl_id": uuid.uuid4(),
        "specid": targetid,
        "targetid": targetid,
        "data_release": "DESI-DR1",
        "ra": 150.0,
        "dec": 2.0,
        "redshift": 0.5,
        "redshift_err": 1e-4,
        "redshift_warning": 0,
        "spectype": "GALAXY",
        "specprimary": True,
        "exptime": 900.0,
        "coadd_fiberstatus": 0,
        "objtype": "TGT",
        "subclass": "",
        "wavelength": 3600 + 0.8 * np.arange(pixels),
        "flux": level + np.random.default_rng(0).normal(0, 0.5, pixels),
        "ivar": np.full(pixels, 4.0),
        "mask": np.zeros(pixels, int),
    }
    return usual | fields


def _passes(each, name, *values):
    return values[0] <= each[name] <= values[1] if name in RANGES else each[name] in values


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fields = [
            {"data_release": release, "origdp": name, "newdp": name}
            | {"storage": "C" if name in CORE else "S", "all": True}
            | {"default": name in ("sparcl_id", "specid", "ra", "dec", "wavelength", "flux")}
            for release, own in OWN.items()
            for name in CORE + ARRAYS + own
        ]
        answers = {"version": 14.2, "datafields": fields, "announcement": {"announcement": ""}}
        self.answer(200, json.dumps(answers[self.path.split("/")[2]]).encode())

    def do_POST(self):
        what, query = self.path.split("/")[2], parse_qs(urlsplit(self.path).query)
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((what, asked))
        if failure := self.server.failures.pop(len(self.server.requests), None):
            return self.answer(failure[0], failure[1].encode())
        header = {"status": {"success": True, "info": [], "warnings": []}}
        header["UNITS"] = dict.fromkeys(OWN, self.server.units)
        if what == "find":
            assert set(asked["outfields"]) <= set(CORE)
            rows = [r for r in self.server.records if all(_passes(r, *s) for s in asked["search"])]
            rows, names = rows[: int(query["limit"][0])], asked["outfields"]
        else:
            rows = [r for r in self.server.records if str(r["sparcl_id"]) in asked]
            names = query["include"][0].split(",")
        reply = [header, *({"_dr": r["data_release"]} | {n: r[n] for n in names} for r in rows)]
        body = json.dumps(reply, default=str).encode() if what == "find" else pickle.dumps(reply)
        return self.answer(200, body)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def sparcl_server():
    """Has `records`, the `requests` so far, and `failures`: (status, text) by request's number."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.records, server.requests, server.failures, server.units = [], [], {}, UNITS
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
