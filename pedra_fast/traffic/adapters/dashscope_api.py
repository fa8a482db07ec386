"""Qwen-Image, on Alibaba Cloud's DashScope."""

import math
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .failures import nothing_came, of_status, translating
from .hosted import data_url, download, key_of
from .interfaces import Request

with needs_extra("providers"):
    import requests
    from dashscope import MultiModalConversation


class _SingleAttempt(requests.Session):
    """The SDK sends a request again after a ConnectionError, and has no option against that. So it
    gets our errors instead, and `retries` alone says how often a call is paid for."""

    def send(self, *arguments: Any, **options: Any) -> Any:
        with translating():
            response = super().send(*arguments, **options)
            # The SDK breaks on an error that comes with the status 200.
            if response.ok and (body := response.json()).get("code"):
                raise of_status(400, f"{body['code']}: {body.get('message')}")
            return response


class DashScope:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._common: dict[str, Any] = {
            "model": model.model,
            "api_key": key_of(model, "DASHSCOPE_API_KEY"),
            "base_address": model.base_url,
            "request_timeout": math.ceil(model.timeout),
            "watermark": False,
        } | model.options

    def edit(self, request: Request) -> bytes:
        content = [{"image": data_url(request.image)}, {"text": request.prompt}]
        fields: dict[str, Any] = {"messages": [{"role": "user", "content": content}]}
        fields |= {"seed": request.seed}
        fields |= {"size": "{}*{}".format(*request.size)} if request.size else {}
        with translating(), _SingleAttempt() as session:
            response: Any = MultiModalConversation.call(**fields | self._common, session=session)
            # This SDK returns its errors.
            if response.status_code != 200:
                raise of_status(response.status_code, f"{response.code}: {response.message}")
            parts = (own for choice in response.output.choices for own in choice.message.content)
            if not (url := next((own["image"] for own in parts if "image" in own), None)):
                raise nothing_came("no picture")
        return download(url, self._model)
