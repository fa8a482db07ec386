"""One server on loopback with each provider's routes, in the forms of its API reference and SDK."""

import json
import re
import threading
import time
from base64 import b64encode
from email import message_from_bytes
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "sk-made-up-0123456789"
PREFIXES = {
    "openai": "/v1",
    "google": "",
    "anthropic": "",
    "ark": "/api/v3",
    "dashscope": "/api/v1",
}
_VEO = "publishers/google/models/m"
_STATUSES = {
    "rate_limit": 429,
    "server_error": 500,
    "block": 400,
    "bad_request": 400,
    "bad_key": 401,
    "not_found": 404,
    "gateway_timeout": 504,
}
_CODES = {
    "openai": {"rate_limit": "rate_limit_exceeded", "block": "moderation_blocked"},
    "ark": {
        "rate_limit": "ModelAccountRpmRateLimitExceeded",
        "block": "InputImageSensitiveContentDetected",
    },
    "dashscope": {"rate_limit": "Throttling.RateQuota", "block": "DataInspectionFailed"},
    "google": {"rate_limit": "RESOURCE_EXHAUSTED"},
    "anthropic": {"rate_limit": "rate_limit_error"},
}


class Refusal(NamedTuple):
    """A trouble in a provider's own words."""

    status: int
    code: str
    message: str


class FailedJob(NamedTuple):
    code: str | int
    message: str


class Finish(NamedTuple):
    """Gemini's or a chat's answer ends for this reason."""

    reason: str
    text: str = ""


def _error(provider, trouble):
    if not isinstance(trouble, Refusal):
        message = "Incorrect key provided:" if trouble == "bad_key" else "It went wrong for"
        trouble = _STATUSES[trouble], _CODES[provider].get(trouble, "error"), f"{message} {KEY}"
    status, code, message = trouble
    return status, {
        "google": {"error": {"code": status, "status": code, "message": message}},
        "anthropic": {"type": "error", "error": {"type": code, "message": message}},
        "dashscope": {"code": code, "message": message, "request_id": "1"},
    }.get(provider, {"error": {"code": code, "type": "error", "message": message}})


class Providers(ThreadingHTTPServer):
    """Each paid request takes the next of `troubles`, and each poll the next of `poll_troubles`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.text, self.picture, self.video = "an answer", b"a picture", b"a video"
        self.troubles, self.poll_troubles, self.paid, self.keys = [], [], [], set()
        self.jobs, self.polls, self.is_held, self.on_poll = [], 0, False, lambda: None
        self.download_statuses = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has timed out closes its socket."""

    def chat(self, trouble, _):
        reason = {"block": "content_filter", "out_of_tokens": "length"}.get(trouble, "stop")
        message = {"role": "assistant", "content": self.text if reason == "stop" else None}
        if isinstance(trouble, Finish):
            reason, message["content"] = trouble
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        }

    def message(self, trouble, _):
        content = [] if trouble == "block" else [{"type": "text", "text": self.text}]
        return {
            "type": "message",
            "content": content,
            "stop_reason": "end_turn" if content else "refusal",
        }

    def content(self, trouble, body):
        if trouble == "block":
            return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        if isinstance(trouble, Finish):
            content = {"role": "model", "parts": [{"text": trouble.text}] * bool(trouble.text)}
            return {"candidates": [{"content": content, "finishReason": trouble.reason}]}
        parts = [{"text": "Hm.", "thought": True}, {"text": self.text}]
        if "IMAGE" in json.dumps(body.get("generationConfig")):
            parts.append(
                {"inlineData": {"mimeType": "image/png", "data": b64encode(self.picture).decode()}}
            )
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]
        }

    def images(self, *_):
        return {"created": 1, "data": [{"b64_json": b64encode(self.picture).decode()}]}

    def qwen(self, *_):
        message = {
            "role": "assistant",
            "content": [{"image": f"{self.url}/signed/picture?Signature=s"}],
        }
        return {
            "request_id": "1",
            "output": {"choices": [{"finish_reason": "stop", "message": message}]},
        }

    def job(self, trouble, _):
        self.jobs.append({"trouble": trouble, "polls": 0})
        number = len(self.jobs) - 1
        return {
            "id": f"job{number}",
            "status": "queued",
            "name": f"{_VEO}/operations/job{number}",
        }

    def poll(self, provider, number):
        job = self.jobs[number]
        job["polls"] += 1
        is_done = job["polls"] > 1 and not self.is_held and job["trouble"] != "job_hangs"
        if is_done and isinstance(job["trouble"], FailedJob):
            end = {"done": True} if provider == "google" else {"status": "failed"}
            return {"id": f"job{number}", "error": job["trouble"]._asdict(), **end}
        is_blocked = job["trouble"] == "job_blocked"
        has_failed = is_done and job["trouble"] in ("job_fails", "job_blocked")
        if provider == "google":
            videos = {"videos": [{"bytesBase64Encoded": b64encode(self.video).decode()}]}
            filtered = {"raiMediaFilteredCount": 1, "raiMediaFilteredReasons": ["No."]}
            end = {"response": filtered if is_blocked else videos}
            end = (
                {"error": {"code": 13, "message": "Internal"}}
                if has_failed and not is_blocked
                else end
            )
            return {"name": f"{_VEO}/operations/job{number}", "done": is_done} | (
                end if is_done else {}
            )
        words = {"openai": ("in_progress", "completed"), "ark": ("running", "succeeded")}[provider]
        error = {
            "code": _CODES[provider]["block"] if is_blocked else "InternalError",
            "message": "No.",
        }
        return {"id": f"job{number}", "status": "failed" if has_failed else words[is_done]} | (
            {"error": error}
            if has_failed
            else {"content": {"video_url": f"{self.url}/signed/video?Signature=s"}}
        )


_PAID = {
    "/v1/chat/completions": ("openai", Providers.chat),
    "/v1/images/edits": ("openai", Providers.images),
    "/v1/videos": ("openai", Providers.job),
    "/v1/messages": ("anthropic", Providers.message),
    "/v1/models/m:generateContent": ("google", Providers.content),
    f"/v1beta1/{_VEO}:predictLongRunning": ("google", Providers.job),
    "/api/v3/images/generations": ("ark", Providers.images),
    "/api/v3/contents/generations/tasks": ("ark", Providers.job),
    "/api/v1/services/aigc/multimodal-generation/generation": ("dashscope", Providers.qwen),
}
_POLLED = {
    "/v1/videos/job": "openai",
    f"{_VEO}/operations/job": "google",
    "/api/v3/contents/generations/tasks/job": "ark",
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, content):
        is_json = not isinstance(content, bytes)
        content = json.dumps(content).encode() if is_json else content
        self.send_response(status)
        self.send_header(
            "Content-Type", "application/json" if is_json else "application/octet-stream"
        )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    @property
    def key(self):
        given = (
            self.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization")
        )
        return next(filter(None, given), "").removeprefix("Bearer ")

    def body(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        kind = self.headers["Content-Type"]
        if "multipart" not in kind:
            return json.loads(content)
        form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + content, policy=HTTP)
        parts = (
            (part.get_param("name", header="content-disposition"), part)
            for part in form.iter_parts()
        )
        return {name: part.get_payload(decode=True) for name, part in parts}

    def do_POST(self):
        server, body = self.server, self.body()
        if self.path == f"/v1beta1/{_VEO}:fetchPredictOperation":
            return self.poll(body["operationName"])
        provider, answer = _PAID[self.path.partition("?")[0]]
        server.paid.append(body)
        server.keys.add(self.key)
        if (trouble := server.troubles.pop(0) if server.troubles else None) == "slow":
            time.sleep(1.3)
        if trouble == "dropped":
            return None
        if isinstance(trouble, Refusal):
            return self.send(*_error(provider, trouble))
        blocks_in_body = answer in (Providers.chat, Providers.message, Providers.content)
        if trouble in _STATUSES and not (trouble == "block" and blocks_in_body):
            return self.send(*_error(provider, trouble))
        return self.send(200, answer(server, trouble, body))

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        if path.startswith("/signed/") and server.download_statuses:
            return self.send(server.download_statuses.pop(0), b"")
        if path.startswith("/signed/"):
            return self.send(
                403 if self.key else 200, getattr(server, path.removeprefix("/signed/"))
            )
        if path.endswith("/content"):
            return self.send(200, server.video)
        return self.poll(path)

    def poll(self, job):
        server, (route, number) = self.server, re.fullmatch(r"(.*job)(\d+)", job).groups()
        server.polls += 1
        server.on_poll()
        if server.poll_troubles:
            return self.send(*_error(_POLLED[route], server.poll_troubles.pop(0)))
        return self.send(200, server.poll(_POLLED[route], int(number)))
