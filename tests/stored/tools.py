"""The code that the pickled toolsets refer to by name."""

from pydantic import BaseModel, field_validator


def shout(text: str, times: int = 1) -> str:
    return text.upper() * times


class Parcel(BaseModel):
    grams: int

    @field_validator("grams")
    @classmethod
    def is_light(cls, grams):
        if grams > 2000:
            raise ValueError("too heavy")
        return grams
