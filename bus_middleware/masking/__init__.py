"""Finding secrets and personal data, masking them, and shortening text without leaving half of one."""

from bus_middleware.masking.masker import MASK, Masker, without_settings
from bus_middleware.masking.personal import PersonalRule
from bus_middleware.masking.quotes import quote_masker
from bus_middleware.masking.shortening import name_personal_data, name_secret_variables, process_masker, shorten

__all__ = [
    "MASK",
    "Masker",
    "PersonalRule",
    "name_personal_data",
    "name_secret_variables",
    "process_masker",
    "quote_masker",
    "shorten",
    "without_settings",
]
