"""Finding secrets and personal data, masking them, and shortening text without leaving half of one."""

from bus_middleware.masking.masker import MASK, Masker, without_settings
from bus_middleware.masking.personal import PersonalRule
from bus_middleware.masking.quotes import mask_quotes
from bus_middleware.masking.shortening import name_personal_data, name_secret_variables, process_masker, shorten

__all__ = [
    "MASK",
    "Masker",
    "PersonalRule",
    "mask_quotes",
    "name_personal_data",
    "name_secret_variables",
    "process_masker",
    "shorten",
    "without_settings",
]
