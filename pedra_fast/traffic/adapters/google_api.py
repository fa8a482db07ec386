"""Gemini, through the Gemini API; and Veo, which the SDK serves only through Vertex AI."""

import math
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .hosted import (
    api_key,
    empty_response_error,
    job_failure,
    require_not_blocked,
    translate_errors,
)
from .interfaces import BAD_REQUEST, POLICY_BLOCK, CallError, JobError, ModelRequest

with needs_extra("providers"):
    from google import genai
    from google.genai import types

# An operation's error has only the number of its google.rpc.Code.
_STATUS_NAMES = {
    3: "INVALID_ARGUMENT",
    7: "PERMISSION_DENIED",
    8: "RESOURCE_EXHAUSTED",
    9: "FAILED_PRECONDITION",
    11: "OUT_OF_RANGE",
    12: "UNIMPLEMENTED",
    16: "UNAUTHENTICATED",
}
# Blocks whose names do not say so.
_FILTERED = {"LANGUAGE", "ESCALATION"}


def _client(model: Model, key: str, **where: Any) -> Any:
    """With a key, the SDK never looks for the machine's own credentials."""
    http = types.HttpOptions(base_url=model.base_url, timeout=math.ceil(1000 * model.timeout))
    return genai.Client(api_key=api_key(model, key), http_options=http, **where)


class Gemini:
    def __init__(self, model: Model) -> None:
        self._model, self._options = model.model, model.options
        self._client = _client(model, "GEMINI_API_KEY", vertexai=False)

    def _parts(self, request: ModelRequest, **defaults: Any) -> tuple[list[Any], str]:
        """The response's parts, without its thoughts, and its finish reasons."""
        images = (
            types.Part.from_bytes(data=png, mime_type="image/png")
            for png in request.images.values()
        )
        config = {"automatic_function_calling": {"disable": True}, **defaults} | self._options
        with translate_errors():
            response = self._client.models.generate_content(
                model=self._model, contents=[*images, request.prompt], config=config
            )
        if response.prompt_feedback and (reason := response.prompt_feedback.block_reason):
            raise CallError(POLICY_BLOCK, str(reason))
        ends = (candidate.finish_reason for candidate in response.candidates or ())
        require_not_blocked(reasons := " ".join(end.value for end in ends if end))
        if _FILTERED & {*reasons.split()}:
            raise CallError(POLICY_BLOCK, reasons)
        return [part for part in response.parts or () if not part.thought], reasons

    def answer(self, request: ModelRequest) -> str:
        parts, reason = self._parts(request)
        if not (text := "".join(part.text or "" for part in parts)):
            raise empty_response_error(reason)
        return text

    def edit(self, request: ModelRequest) -> bytes:
        parts, reason = self._parts(request, response_modalities=["TEXT", "IMAGE"])
        if not (images := [part.inline_data.data for part in parts if part.inline_data]):
            raise empty_response_error(reason)
        return bytes(images[-1])


class Veo:
    takes_seed = True

    def __init__(self, model: Model) -> None:
        self._model, self._options = model.model, dict(model.options)
        where = {name: self._options.pop(name, None) for name in ("project", "location")}
        self._client = _client(model, "GOOGLE_API_KEY", vertexai=True, **where)

    def submit(self, request: ModelRequest) -> str:
        seconds = math.ceil(request.seconds or 0)
        config: dict[str, Any] = {"duration_seconds": seconds, "seed": request.seed}
        if request.size:
            shape = "16:9" if request.size[0] >= request.size[1] else "9:16"
            config |= {"resolution": f"{min(request.size)}p", "aspect_ratio": shape}
        first = {"image_bytes": request.image, "mime_type": "image/png"}
        with translate_errors():
            operation = self._client.models.generate_videos(
                model=self._model,
                source={"prompt": request.prompt, "image": first},
                config=config | self._options,
            )
            return str(operation.name)

    def fetch(self, job: str) -> bytes | None:
        with translate_errors():
            operation = self._client.operations.get(types.GenerateVideosOperation(name=job))
            if not operation.done:
                return None
            if (response := operation.response) and response.generated_videos:
                if (video := response.generated_videos[0].video).uri and not video.video_bytes:
                    raise JobError(BAD_REQUEST, f"output_gcs_uri has sent it to {video.uri}")
                return bytes(video.video_bytes or b"")
            if response and (
                response.rai_media_filtered_count or response.rai_media_filtered_reasons
            ):
                raise CallError(POLICY_BLOCK, str(response.rai_media_filtered_reasons))
            error: dict[str, Any] = operation.error or {"message": "the operation has no video"}
            status = _STATUS_NAMES.get(error.get("code", 0), "")
            raise job_failure(f"{status} {error.get('message', error)}".strip())
