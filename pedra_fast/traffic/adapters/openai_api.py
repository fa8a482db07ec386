"""OpenAI's API, and servers that speak it, such as vLLM."""

import warnings
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .hosted import (
    api_key,
    data_url,
    empty_response_error,
    job_failure,
    require_not_blocked,
    response_image,
    translate_errors,
)
from .interfaces import POLICY_BLOCK, CallError, ModelRequest

with needs_extra("providers"):
    import openai

# OpenAI has retired its own video service, but other servers have the same routes.
warnings.filterwarnings("ignore", "The Sora API", DeprecationWarning)


class OpenAi:
    takes_seed = False

    def __init__(self, model: Model) -> None:
        self._model, self._common = model, {"model": model.model} | model.options
        self._client: Any = openai.OpenAI(
            api_key=api_key(model, "OPENAI_API_KEY"),
            base_url=model.base_url,
            timeout=model.timeout,
            max_retries=0,
        )

    def _arguments(self, request: ModelRequest, **defaults: Any) -> dict[str, Any]:
        size = {"size": "{}x{}".format(*request.size)} if request.size else {}
        return {"prompt": request.prompt, **defaults, **size} | self._common

    def answer(self, request: ModelRequest) -> str:
        urls = map(data_url, request.images.values())
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        message = {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
        with translate_errors():
            choice = self._client.chat.completions.create(
                messages=[message], **self._common
            ).choices[0]
            if choice.message.refusal:
                raise CallError(POLICY_BLOCK, choice.message.refusal)
            require_not_blocked(choice.finish_reason)
            if not choice.message.content:
                raise empty_response_error(choice.finish_reason)
            return str(choice.message.content)

    def edit(self, request: ModelRequest) -> bytes:
        files = {"image": request.image, "mask": request.mask}
        named = {name: (f"{name}.png", content, "image/png") for name, content in files.items()}
        with translate_errors():
            return response_image(
                self._client.images.edit(**self._arguments(request, **named)), self._model
            )

    def submit(self, request: ModelRequest) -> str:
        first = "first_frame.png", request.image, "image/png"
        fields = self._arguments(request, input_reference=first, seconds=f"{request.seconds:g}")
        with translate_errors():
            return str(self._client.videos.create(**fields).id)

    def fetch(self, job: str) -> bytes | None:
        with translate_errors():
            if (video := self._client.videos.retrieve(job)).status == "failed":
                raise job_failure(video.error)
            if video.status != "completed":
                return None
            return bytes(self._client.videos.download_content(job).content)
