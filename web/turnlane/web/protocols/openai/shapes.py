"""What the OpenAI-compatible routes return, in outline. OpenAI's reference has every field."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from turnlane.core.jsonio import Json


class _Outline(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str


class OpenAIResponse(_Outline):
    object: Literal["response"]
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]
    model: str
    output: list[Json]


class OpenAIConversation(_Outline):
    object: Literal["conversation"]
    created_at: int
    metadata: Json


class OpenAIItem(_Outline):
    type: Literal["message", "function_call", "function_call_output"]


class OpenAIItemList(BaseModel):
    object: Literal["list"]
    data: list[Json]
    first_id: str
    last_id: str
    has_more: bool


class OpenAIDeleted(_Outline):
    object: str
    deleted: bool


class OpenAIModel(_Outline):
    object: Literal["model"]


class OpenAIModelList(BaseModel):
    object: Literal["list"]
    data: list[Json]


class OpenAIChatCompletion(_Outline):
    object: Literal["chat.completion"]
    model: str
    choices: list[Json]
