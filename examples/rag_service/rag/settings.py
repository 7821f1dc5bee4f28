"""Each field is read from the variable RAG_<FIELD>."""

import os
from typing import Self

from pydantic import BaseModel, Field, HttpUrl


class Settings(BaseModel):
    port: int = Field(8000, ge=0, le=65535)
    token: str = "example-token"
    embedder: str = "Xenova/all-MiniLM-L6-v2"
    model_url: HttpUrl = HttpUrl("http://127.0.0.1:8080/v1")
    model: str = "smollm2:135m"
    model_key: str = "none"
    model_slots: int = Field(1, ge=1)
    tokens_per_second: float = Field(15, gt=0, allow_inf_nan=False)

    @classmethod
    def from_environment(cls) -> Self:
        values = {name: os.environ.get(f"RAG_{name.upper()}") for name in cls.model_fields}
        return cls.model_validate({name: value for name, value in values.items() if value})
