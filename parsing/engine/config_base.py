"""The base class of every config section."""

from pydantic import BaseModel, ConfigDict


class ConfigSection(BaseModel):
    """A frozen, validated group of settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
