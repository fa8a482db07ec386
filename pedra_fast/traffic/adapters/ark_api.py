"""Seedream and Seedance, on Volcengine's Ark. BytePlus has the same API at its own address."""

import math
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .failures import job_failure, translating
from .hosted import data_url, download, key_of, picture_in
from .interfaces import TIMEOUT, CallError, Request

with needs_extra("providers"):
    import volcenginesdkarkruntime as ark


class Ark:
    takes_seed = True

    def __init__(self, model: Model) -> None:
        self._model = model
        self._common = {"model": model.model, "watermark": False} | model.options
        address = {"base_url": model.base_url} if model.base_url else {}
        key = key_of(model, "ARK_API_KEY")
        self._client: Any = ark.Ark(api_key=key, timeout=model.timeout, max_retries=0, **address)

    def edit(self, request: Request) -> bytes:
        fields = {"prompt": request.prompt, "image": data_url(request.image)}
        fields |= {"size": "{}x{}".format(*request.size)} if request.size else {}
        with translating():
            usual = fields | {"response_format": "b64_json"}
            return picture_in(self._client.images.generate(**usual | self._common), self._model)

    def submit(self, request: Request) -> str:
        first = {"type": "image_url", "image_url": {"url": data_url(request.image)}}
        fields: dict[str, Any] = {
            "content": [{"type": "text", "text": request.prompt}, first | {"role": "first_frame"}],
            "duration": math.ceil(request.seconds or 0),
            "ratio": "adaptive",
            "seed": request.seed,
        }
        fields |= {"resolution": f"{min(request.size)}p"} if request.size else {}
        with translating():
            return str(self._client.content_generation.tasks.create(**fields | self._common).id)

    def fetch(self, job: str) -> bytes | None:
        with translating():
            task = self._client.content_generation.tasks.get(task_id=job)
            if task.status == "expired":
                raise CallError(TIMEOUT, "the job expired")
            if task.status in ("failed", "cancelled"):
                raise job_failure(task.error or task.status)
            is_done = task.status == "succeeded"
            return download(task.content.video_url, self._model) if is_done else None
