"""Seedream and Seedance, on Volcengine's Ark. BytePlus has the same API at its own address."""

import math
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .hosted import api_key, data_url, download, job_failure, response_image, translate_errors
from .interfaces import TIMEOUT, CallError, ModelRequest

with needs_extra("providers"):
    import volcenginesdkarkruntime as ark


class Ark:
    takes_seed = True

    def __init__(self, model: Model) -> None:
        self._model = model
        self._common = {"model": model.model, "watermark": False} | model.options
        address = {"base_url": model.base_url} if model.base_url else {}
        key = api_key(model, "ARK_API_KEY")
        self._client: Any = ark.Ark(api_key=key, timeout=model.timeout, max_retries=0, **address)

    def edit(self, request: ModelRequest) -> bytes:
        fields = {"prompt": request.prompt, "image": data_url(request.image)}
        fields |= {"size": "{}x{}".format(*request.size)} if request.size else {}
        with translate_errors():
            defaults = fields | {"response_format": "b64_json"}
            return response_image(
                self._client.images.generate(**defaults | self._common), self._model
            )

    def submit(self, request: ModelRequest) -> str:
        first = {"type": "image_url", "image_url": {"url": data_url(request.image)}}
        fields: dict[str, Any] = {
            "content": [{"type": "text", "text": request.prompt}, first | {"role": "first_frame"}],
            "duration": math.ceil(request.seconds or 0),
            "ratio": "adaptive",
            "seed": request.seed,
        }
        fields |= {"resolution": f"{min(request.size)}p"} if request.size else {}
        with translate_errors():
            return str(self._client.content_generation.tasks.create(**fields | self._common).id)

    def fetch(self, job: str) -> bytes | None:
        with translate_errors():
            task = self._client.content_generation.tasks.get(task_id=job)
            if task.status == "expired":
                raise CallError(TIMEOUT, "the job expired")
            if task.status in ("failed", "cancelled"):
                raise job_failure(task.error or task.status)
            is_done = task.status == "succeeded"
            return download(task.content.video_url, self._model) if is_done else None
