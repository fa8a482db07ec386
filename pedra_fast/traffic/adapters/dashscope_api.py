"""Qwen-Image, on Alibaba Cloud's DashScope."""

import math
from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .hosted import (
    api_key,
    data_url,
    download,
    empty_response_error,
    error_from_status,
    translate_errors,
)
from .interfaces import ModelRequest

with needs_extra("providers"):
    import requests
    from dashscope import MultiModalConversation


class _SingleAttempt(requests.Session):
    """The SDK sends a request again after a ConnectionError, and has no option against that. So it
    gets our errors instead, and `retries` alone says how often a call is paid for."""

    def send(self, *arguments: Any, **options: Any) -> Any:
        with translate_errors():
            response = super().send(*arguments, **options)
            # The SDK breaks on an error that comes with the status 200.
            if response.ok and (body := response.json()).get("code"):
                raise error_from_status(400, f"{body['code']}: {body.get('message')}")
            return response


class DashScope:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._common: dict[str, Any] = {
            "model": model.model,
            "api_key": api_key(model, "DASHSCOPE_API_KEY"),
            "base_address": model.base_url,
            "request_timeout": math.ceil(model.timeout),
            "watermark": False,
        } | model.options

    def edit(self, request: ModelRequest) -> bytes:
        content = [{"image": data_url(request.image)}, {"text": request.prompt}]
        fields: dict[str, Any] = {"messages": [{"role": "user", "content": content}]}
        fields |= {"seed": request.seed}
        fields |= {"size": "{}*{}".format(*request.size)} if request.size else {}
        with translate_errors(), _SingleAttempt() as session:
            response: Any = MultiModalConversation.call(**fields | self._common, session=session)
            # This SDK returns its errors.
            if response.status_code != 200:
                raise error_from_status(
                    response.status_code, f"{response.code}: {response.message}"
                )
            parts = (part for choice in response.output.choices for part in choice.message.content)
            if not (url := next((part["image"] for part in parts if "image" in part), None)):
                raise empty_response_error("no image")
        return download(url, self._model)
