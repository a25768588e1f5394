"""The codes with which an exchange or an epoch is refused, in words for both parties' consoles."""

_WORDS = {
    "agreement_expired": "The agreement has ended",
    "authentication_failed": "The credential is revoked or unknown",
    "bad_message": "The message was malformed",
    "bad_proof": "A proof did not hold",
    "bad_reply": "The provider's reply did not pass its checks",
    "budget_too_small": "The budget is less than one sketch costs",
    "changed": "It was sent again with other contents",
    "credential_renewed": "The credential has been renewed",
    "epsilon": "It would pass the limit on ε",
    "expired": "It took too long",
    "failed": "The provider's job failed",
    "incomplete": "Some of the panel had not arrived",
    "method_forbidden": "The method is not allowed",
    "no_epoch": "There is no epoch in service",
    "not_linked": "The account has not consented",
    "out_of_order": "A step came out of order",
    "panel_too_large": "The panel is too large",
    "panel_too_small": "Too few of the panel have consented",
    "partner_quota": "The partner's quota is spent",
    "target_budget": "This person's privacy budget is spent",
    "target_quota": "This person's quota is spent",
    "unknown_epoch": "The provider does not have the epoch",
    "unknown_exchange": "The provider does not have the exchange",
    "upload_too_large": "The panel's rows are too large",
}


def in_words(code: str) -> str:
    return _WORDS.get(code, code.replace("_", " "))
