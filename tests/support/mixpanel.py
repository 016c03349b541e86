"""Mixpanel's raw event export as its reference describes it, on loopback, with events that arrive late."""

import base64
import datetime
import gzip

from support.apis import Api, chunks, document, raw, utc
from support.files import jsonl

USER, SECRET, PROJECT_ID = "loader.ab12cd.mp-service-account", "Zq8sEcReT0fTheAccount", "2195193"
REQUESTS_A_SECOND = 3


class Mixpanel(Api):
    """The export has the events that have arrived by `now`. Each of `faults` turns one export into another answer."""

    def __init__(self):
        super().__init__()
        self.now = None
        self.events = []
        self.faults = []

    def env(self):
        return {
            "MIXPANEL_URL": self.url,
            "MIXPANEL_USER": USER,
            "MIXPANEL_SECRET": SECRET,
            "MIXPANEL_PROJECT_ID": PROJECT_ID,
        }

    def track(self, insert_id, time, arrives=None, event="Buy", **properties):
        """The export repeats an event that is tracked twice."""
        properties = {
            "time": int(utc(time).timestamp()),
            "distinct_id": "u1",
            "$insert_id": insert_id,
            "mp_processing_time_ms": int(utc(arrives or time).timestamp() * 1000),
        } | properties
        self.events.append((utc(time).date(), utc(arrives or time), {"event": event, "properties": properties}))

    def answer(self, request):
        def refusal(status, text):
            return document({"request": request.path, "error": text}, status)

        if request.route.rstrip("/") != "/api/2.0/export":
            return refusal(404, "Invalid endpoint")
        if request.headers.get("Authorization") != "Basic " + base64.b64encode(f"{USER}:{SECRET}".encode()).decode():
            return refusal(401, "Unable to authenticate request")
        if request.query.get("project_id") != PROJECT_ID:
            return refusal(400, "A service account needs its project_id")
        if sum(request.at - earlier.at < 1 for earlier in self.requests) > REQUESTS_A_SECOND:
            return too_many_requests(b"")
        try:
            first, last = (
                datetime.datetime.strptime(request.query[name], "%Y-%m-%d").date() for name in ("from_date", "to_date")
            )
        except (KeyError, ValueError):
            return refusal(400, "from_date and to_date must be YYYY-MM-DD")
        if not first <= last <= self.now.date():
            return refusal(400, "to_date cannot be before from_date or later than today")
        found = (event for day, arrival, event in self.events if first <= day <= last and arrival <= self.now)
        body = jsonl(*found).encode()
        if self.faults:
            return self.faults.pop(0)(body)
        return export(body, "gzip" in request.headers.get("Accept-Encoding", ""))


def export(body, packed=False):
    """In chunks that take no notice of lines, and under a type that does not say JSON Lines."""
    headers = {"Content-Type": "text/plain", "Transfer-Encoding": "chunked"}
    if packed:
        body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
    return raw(chunks(*(body[start : start + 100] for start in range(0, len(body), 100)), b""), headers)


def too_many_requests(_):
    """It has no Retry-After."""
    return document({"error": "too many requests, try again later"}, 429)


def half_a_line(body):
    return export(body[:-30])


def terminated_early(body):
    return export(b"".join(body.splitlines(keepends=True)[:-1]) + b"terminated early\n")
