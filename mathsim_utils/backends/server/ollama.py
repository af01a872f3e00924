"""Ollama's native routes, translated from and to OpenAI's schema.

On its OpenAI routes Ollama truncates a long text, drops the prompt when a reply fills the context,
and accepts neither a context length nor most sampling settings.
"""

from typing import Any

from mathsim_utils.backends.server.connection import Connection

CONTEXT_LENGTH = 16384  # holds all the default budgets; Ollama lowers it to the model's limit
MIN_VERSION = (0, 13)  # an older version may ignore `shift` and `truncate`
_OPTION_NAMES = {"max_tokens": "num_predict", "max_completion_tokens": "num_predict"}
_BODY_FIELDS = ("model", "messages", "logprobs", "top_logprobs", "think", "format", "keep_alive")
# Ollama always continues a final assistant message.
_IGNORED_FIELDS = ("continue_final_message", "add_generation_prompt")


def create_completion(
    connection: Connection, fields: dict[str, Any], context_length: int
) -> dict[str, Any]:
    """Send OpenAI-style `fields` to `/api/chat`, and return an OpenAI-style completion."""
    body: dict[str, Any] = {"stream": False, "truncate": False, "shift": False}
    options: dict[str, Any] = {"num_ctx": context_length}
    for name, value in fields.items():
        if name in _BODY_FIELDS:
            body[name] = value
        elif name == "reasoning_effort":
            body["think"] = False if value == "none" else value
        elif name == "chat_template_kwargs" and "enable_thinking" in value:
            body["think"] = value["enable_thinking"]
        elif name == "response_format":
            if value["type"] != "text":
                body["format"] = value.get("json_schema", {}).get("schema", "json")
        elif name == "stop" and isinstance(value, str):
            options[name] = [value]
        elif name not in _IGNORED_FIELDS:
            options[_OPTION_NAMES.get(name, name)] = value
    response = connection.root.post("api/chat", body | {"options": options})
    choice = {
        "message": response["message"] | {"reasoning": response["message"].get("thinking")},
        # Before 0.34.1, a reply that repeats one token ends without a reason.
        "finish_reason": response.get("done_reason") if response["done"] else "repetition",
        "logprobs": {"content": response.get("logprobs")},
    }
    usage = {
        "prompt_tokens": response.get("prompt_eval_count"),
        "completion_tokens": response.get("eval_count"),
    }
    return {"choices": [choice], "usage": usage}


def embed(connection: Connection, model: str, texts: list[str]) -> list[list[float]]:
    """Return one vector for each text from `/api/embed`, with truncation disabled."""
    options = {"num_ctx": CONTEXT_LENGTH}
    body = {"model": model, "input": texts, "truncate": False, "options": options}
    return list(connection.root.post("api/embed", body)["embeddings"])
