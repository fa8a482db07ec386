"""Claude, as a reasoner."""

from typing import Any

from ...errors import needs_extra
from ..records.experiment import Model
from .failures import nothing_came, translating
from .hosted import as_base64, key_of
from .interfaces import POLICY_BLOCK, CallError, Request

with needs_extra("providers"):
    import anthropic


class Anthropic:
    def __init__(self, model: Model) -> None:
        self._common = {"model": model.model, "max_tokens": 8192} | model.options
        self._client: Any = anthropic.Anthropic(
            api_key=key_of(model, "ANTHROPIC_API_KEY"),
            base_url=model.base_url,
            timeout=model.timeout,
            max_retries=0,
        )

    def answer(self, request: Request) -> str:
        source = {"type": "base64", "media_type": "image/png"}
        pictures = [
            {"type": "image", "source": source | {"data": as_base64(own)}}
            for own in request.images.values()
        ]
        message = {"role": "user", "content": [*pictures, {"type": "text", "text": request.prompt}]}
        with translating():
            response = self._client.messages.create(messages=[message], **self._common)
            if response.stop_reason == "refusal":
                raise CallError(POLICY_BLOCK, "it refused")
            if not (text := "".join(own.text for own in response.content if own.type == "text")):
                raise nothing_came(response.stop_reason)
            return text
