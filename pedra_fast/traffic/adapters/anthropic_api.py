"""Claude, as a reasoner."""

from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .hosted import api_key, as_base64, empty_response_error, translate_errors
from .interfaces import POLICY_BLOCK, CallError, ModelRequest

with needs_extra("providers"):
    import anthropic


class Anthropic:
    def __init__(self, model: Model) -> None:
        self._common = {"model": model.model, "max_tokens": 8192} | model.options
        self._client: Any = anthropic.Anthropic(
            api_key=api_key(model, "ANTHROPIC_API_KEY"),
            base_url=model.base_url,
            timeout=model.timeout,
            max_retries=0,
        )

    def answer(self, request: ModelRequest) -> str:
        source = {"type": "base64", "media_type": "image/png"}
        images = [
            {"type": "image", "source": source | {"data": as_base64(png)}}
            for png in request.images.values()
        ]
        message = {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
        with translate_errors():
            response = self._client.messages.create(messages=[message], **self._common)
            if response.stop_reason == "refusal":
                raise CallError(POLICY_BLOCK, "it refused")
            if not (
                text := "".join(block.text for block in response.content if block.type == "text")
            ):
                raise empty_response_error(response.stop_reason)
            return text
